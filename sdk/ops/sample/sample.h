#pragma once

#include <cstdint>

#include "abi/generate.h"
#include "sdk/program/op.h"

namespace tf::sdk {

// All but the op itself are the CUDA kernels'.
inline constexpr uint32_t kMaxVocab = 1U << 23;
// In place of a logit, marks a token that is no candidate. It is a NaN that no arithmetic yields.
inline constexpr uint32_t kBarredLogit = 0xFFBA44ED;

// A row's ids are dealt out to this many groups, 128 at a time.
inline constexpr uint32_t kSampleGroups = 1024;

// Enough of a group for sampling to read hardly any of its logits again. Scaled logits count from the group's best.
struct alignas(16) GroupSummary {
  unsigned long long best;  // its first candidate's logit and id
  float mass;               // the sum of exp(scaled logit)
  float luck;               // no scaled logit with its noise is larger
};

// The token that follows each row, by its run's settings and the keyed sampling of abi/generate.h. CUDA's kernels work
// in fp32, and the CPU's is the host's own sampler.
struct Sample {
  static constexpr const char* kName = "sample";

  Rows logits{};
  int32_t* tokens = nullptr;                 // [rows]; may be the batch's own
  int32_t non_finite = TF_TOKEN_NON_FINITE;  // the token of a row with a NaN or an infinity
  GroupSummary* groups = nullptr;            // plan() takes it on CUDA: [a round's rows, kSampleGroups]

  void plan(StepBuilder& build);
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const Sample& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const Sample& op);
}

}  // namespace tf::sdk
