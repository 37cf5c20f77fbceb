// What the CUDA ops share. Activations are fp32 [pixels, channels].
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/program/op.h"

namespace tf::idol::cuda {

using sdk::divide_up;
using sdk::cuda::Queue;

// A tensor core multiplies this many channels at a time.
inline constexpr uint32_t kSplitChannels = 16;

// Values as two bf16 terms each: the nearest, and the nearest to what that leaves.
struct Terms {
  uint16_t* high = nullptr;
  uint16_t* low = nullptr;
  uint16_t* high_again = nullptr;  // or null
  size_t row_stride = 0;
  size_t run_stride = kSplitChannels;  // from one run of kSplitChannels to the next

  TF_HOST_DEVICE size_t place(size_t row, uint32_t column) const {
    return row * row_stride + column / kSplitChannels * run_stride + column % kSplitChannels;
  }
};

// As a convolution reads them: [low then high, channels / 16, pixels, 16].
inline Terms conv_terms(void* data, size_t pixels, uint32_t channels) {
  auto* low = static_cast<uint16_t*>(data);
  return {
      .high = low + pixels * channels, .low = low, .row_stride = kSplitChannels, .run_stride = pixels * kSplitChannels};
}

// Of one channel over some pixels.
struct alignas(16) Summary {
  float count;
  float sum;
  float squares;  // of the deviations from their own mean
  float unused;
};

}  // namespace tf::idol::cuda
