// What the CUDA ops share. Activations are fp32 [pixels, channels].
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::idol::cuda {

using sdk::cuda::divide_up;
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

  __host__ __device__ size_t place(size_t row, uint32_t column) const {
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

// What the contract's controls plant in the real kernels' code.
enum class Flaw : uint8_t {
  kNone,
  kHalfInput,      // a convolution's input is rounded to fp16
  kPadsBefore,     // the stride-2 convolution pads above and left
  kHalfSums,       // a sum is rounded to fp16 at each step
  kHalfSilu,       // SiLU is evaluated in fp16
  kBiasByColumn,   // a row's bias is indexed by column
  kSwapsPatch,     // a patch's dy and dx are exchanged
  kClampDropsNan,  // the log variance is clamped by fminf and fmaxf
};

}  // namespace tf::idol::cuda
