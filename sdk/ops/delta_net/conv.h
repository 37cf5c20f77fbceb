#pragma once

#include "sdk/ops/delta_net/steps.h"

namespace tf::sdk {

// Makes a delta net's steps, for replayed and new rows alike. Each channel passes a causal filter and SiLU. Keys are
// then scaled to length 1, and queries to 1 / sqrt(key_dim). From a head's two raw rates,
//
//     decay = exp(decay_rate * softplus(a + decay_bias))        strength = sigmoid(b)
//
// The raw inputs that later passes need are saved in the lane's ring.
struct DeltaConv {
  static constexpr const char* kName = "delta_conv";
  static constexpr uint32_t kCudaTaps = 4;
  static constexpr float kEpsilon = 1e-6F;  // added to a squared length

  DeltaHeads heads{};
  Rows projected{};  // [rows, channels]
  Rows a{};          // [rows, value_heads]
  Rows b{};          // likewise
  uint32_t tap_count = kCudaTaps;
  const float* taps = nullptr;        // [tap_count, channels], oldest first
  const float* decay_bias = nullptr;  // [value_heads]
  const float* decay_rate = nullptr;  // [value_heads]: -exp(A_log)
  // The channels, a, then b. It holds tap_count - 1 rows of history, the rows to replay and those that are saved.
  Ring<float> ring{};
  DeltaSteps steps{};

  // The first position to save: a window saves all its rows, and a piece those that the next one replays or filters.
  uint32_t first_saved(const BatchRun& run, Role role) const {
    const uint32_t needed = role == Role::kPrefill ? tap_count - 1 + run.unstored_steps : run.rows;
    return run.position + (needed < run.rows ? run.rows - needed : 0);
  }

  // Where a step's channel goes.
  TF_HOST_DEVICE float* place(uint32_t step, uint32_t channel) const {
    const uint32_t width = heads.key_width();
    if (channel < width) return steps.queries.row(step) + channel;
    return channel < 2 * width ? steps.keys.row(step) + (channel - width)
                               : steps.values.row(step) + (channel - 2 * width);
  }

  void plan(StepBuilder& build) const {
    heads.need_kernels(build);
    build.need_kernel(tap_count == kCudaTaps, "a delta net's conv with kernel size", tap_count,
                      std::to_string(kCudaTaps));
  }
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const DeltaConv& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const DeltaConv& op);
}

}  // namespace tf::sdk
