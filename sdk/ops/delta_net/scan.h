#pragma once

#include "sdk/ops/delta_net/steps.h"

namespace tf::sdk {

// The gated delta rule, step by step in fp32, so it does not care where it is cut. Each of a head's value channels has
// a state s of key_dim values:
//
//     u = strength (v - decay s . k)        s <- decay s + u k        y = s . q
//
// A lane's state is stored after BatchRun::stored_steps(), and taken as zero by a run whose steps start at position 0.
struct DeltaScan {
  static constexpr const char* kName = "delta_scan";

  DeltaHeads heads{};
  DeltaSteps steps{};
  Rows state{};   // [lanes, value_width * key_dim]
  Rows output{};  // [rows, value_width]

  float* draft_state = nullptr;  // plan() takes it on the CPU: one lane's state, past the steps that are stored

  void plan(StepBuilder& build);
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const DeltaScan& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const DeltaScan& op);
}

}  // namespace tf::sdk
