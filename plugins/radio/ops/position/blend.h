// Bilinear interpolation along one axis, in float as PyTorch has it.
#pragma once

#include <cstdint>

#include "sdk/ops/host_device.h"

namespace tf::radio {

// Rounded before any later sum, so that host and device agree on a coordinate whichever of them has fused arithmetic.
TF_HOST_DEVICE inline float unfused_product(float a, float b) {
#ifdef __CUDA_ARCH__
  return __fmul_rn(a, b);
#else
  const volatile float product = a * b;
  return product;
#endif
}

// (1 - share) x source[low] + share x source[high].
struct Blend {
  uint32_t low;
  uint32_t high;
  float share;
};

// Sample `index` of `to`. A position table is stretched to the longer side of the grid on both axes, and then cropped.
TF_HOST_DEVICE inline Blend blend_at(uint32_t from, uint32_t to, uint32_t index, bool align_corners) {
  const auto at = static_cast<float>(index);
  float place = 0;
  if (!align_corners) {
    place = unfused_product(static_cast<float>(from) / static_cast<float>(to), at + 0.5F) - 0.5F;
  } else if (to > 1) {
    place = unfused_product(static_cast<float>(from - 1) / static_cast<float>(to - 1), at);
  }
  if (place < 0) place = 0;
  const auto low = static_cast<uint32_t>(place);
  if (low + 1 >= from) return {from - 1, from - 1, 0};
  return {low, low + 1, place - static_cast<float>(low)};
}

}  // namespace tf::radio
