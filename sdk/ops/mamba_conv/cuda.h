#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kConvTaps = 4;  // a shorter filter is padded with zeros at its old end
// Conv history, the rows to replay and a new window, none of which may overwrite another.
inline constexpr uint32_t kRingRows = (kConvTaps - 1) + (kMaxWindowRows - 1) + kMaxWindowRows;

// Makes the scan's inputs, for replayed and new rows alike, and saves the new rows' raw inputs in the lane's ring.
struct MambaConv {
  Rows projected;  // [rows, ...]: from `first_column`, the conv's inputs and then a raw step size for each head
  uint32_t first_column = 0;
  uint32_t channels = 0;  // a multiple of 4
  uint32_t heads = 0;
  const float* taps = nullptr;        // [channels, kConvTaps]
  const float* bias = nullptr;        // [channels + heads]: the conv's, then the step sizes'
  const float* decay_rate = nullptr;  // [heads]: -exp(A_log)
  Rows ring;                          // [lanes, kRingRows, channels + heads], by position
  Rows steps;                         // [steps, channels + 4 * heads]: x, B, C, then (step size, decay, 0, 0) a head
};

void run(const Queue& queue, const Pass& pass, const MambaConv& op);

}  // namespace tf::sdk::cuda
