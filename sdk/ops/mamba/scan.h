#pragma once

#include <cstdint>

#include "sdk/program/op.h"

namespace tf::sdk {

// What the CUDA kernels are sized for. There both are also multiples of 4.
inline constexpr uint32_t kMaxMambaHeadDim = 128;
inline constexpr uint32_t kMaxStateSize = 256;

// The plain recurrence, step by step in fp32, so it does not care where it is cut. A lane's state is stored after
// BatchRun::stored_steps(), and taken as zero by a run whose steps start at position 0.
struct MambaScan {
  static constexpr const char* kName = "mamba_scan";

  Rows steps{};  // as MambaConv leaves them
  uint32_t heads = 0;
  uint32_t head_dim = 0;
  uint32_t groups = 0;
  uint32_t state_size = 0;
  const float* skip = nullptr;  // [heads]
  Rows state{};                 // [lanes, heads * head_dim * state_size]
  Rows output{};                // [rows, heads * head_dim]

  float* draft_state = nullptr;  // plan() takes it on the CPU: one lane's state, past the steps that are stored

  void plan(StepBuilder& build);
};

// Where a head's x, B and C start among a step's channels.
struct HeadColumns {
  TF_HOST_DEVICE HeadColumns(const MambaScan& op, uint32_t head)
      : x(head * op.head_dim),
        b(op.heads * op.head_dim + head / (op.heads / op.groups) * op.state_size),
        c(b + op.groups * op.state_size),
        end(op.heads * op.head_dim + 2 * op.groups * op.state_size) {}

  uint32_t x;
  uint32_t b;
  uint32_t c;
  uint32_t end;  // of all channels
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const MambaScan& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const MambaScan& op);
}

}  // namespace tf::sdk
