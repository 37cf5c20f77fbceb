#pragma once

#include <cstdint>
#include <span>

#include "sdk/program/op.h"

namespace tf::sdk {

inline constexpr uint32_t kConvTaps = 4;  // on CUDA; a shorter filter is padded with zeros at its old end

// Makes the scan's inputs, for replayed and new rows alike, and saves new rows' raw inputs in the lane's ring: all of a
// window's, and of a prompt piece the last tap_count - 1.
struct MambaConv {
  static constexpr const char* kName = "mamba_conv";

  Rows projected{};  // [rows, ...]: from `first_column`, the conv's inputs and then a raw step size for each head
  uint32_t first_column = 0;  // on CUDA a multiple of 4
  uint32_t channels = 0;      // likewise
  uint32_t heads = 0;
  uint32_t tap_count = kConvTaps;
  const float* taps = nullptr;        // [channels, tap_count], oldest first
  const float* bias = nullptr;        // [channels + heads]: the conv's, then the step sizes'
  const float* decay_rate = nullptr;  // [heads]: -exp(A_log)
  // Of width channels + heads, with a stride that is a multiple of 32. It is long enough for tap_count - 1 rows of
  // history and either a window, or the rows to replay and one more.
  Ring<float> ring{};
  Rows steps{};  // [steps, channels + 4 * heads]: x, B, C, then (step size, decay, 0, 0) a head

  void plan(StepBuilder& build) const;
};

namespace cpu {
size_t count_steps(std::span<const BatchRun> runs);
void run(const Queue& queue, const Pass& pass, const MambaConv& op);
}  // namespace cpu
namespace cuda {
void run(const Queue& queue, const Pass& pass, const MambaConv& op);
}

}  // namespace tf::sdk
