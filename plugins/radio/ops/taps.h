// Which samples of one axis a resized sample is made of, and their weights. In float, step by step as PyTorch has it.
#pragma once

#include <cmath>
#include <cstdint>

#include "sdk/base/host_device.h"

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

enum class Filter : uint8_t {
  kBicubic,   // antialiased, Keys' with a = -0.5
  kBilinear,  // two taps at any scale
};

// Sample `index` of `to` is the sum over [first, end) of weight(j) x source[j], divided by the sum of those weights.
// Neither end ever falls as the index rises.
class Taps {
 public:
  TF_HOST_DEVICE Taps(Filter filter, uint32_t from, uint32_t to, uint32_t index) : filter_(filter) {
    if (from == to) {
      filter_ = Filter::kBilinear;
      first_ = index;
      end_ = index + 1;
    } else if (filter == Filter::kBilinear) {
      const Blend blend = blend_at(from, to, index, false);
      first_ = blend.low;
      end_ = blend.high + 1;
      centre_ = blend.share;
    } else {
      const float scale = static_cast<float>(from) / static_cast<float>(to);
      const float stretch = scale > 1 ? scale : 1;
      centre_ = unfused_product(scale, static_cast<float>(index) + 0.5F);
      squeeze_ = 1 / stretch;
      const float first = centre_ - 2 * stretch + 0.5F;
      // NOLINTNEXTLINE(bugprone-incorrect-roundings): PyTorch's rule, to the bit
      const auto end = static_cast<uint32_t>(centre_ + 2 * stretch + 0.5F);
      first_ = first > 0 ? static_cast<uint32_t>(first) : 0;
      end_ = end < from ? end : from;
    }
  }

  TF_HOST_DEVICE uint32_t first() const { return first_; }
  TF_HOST_DEVICE uint32_t end() const { return end_; }

  TF_HOST_DEVICE float weight(uint32_t j) const {
    if (filter_ == Filter::kBilinear) return j == first_ ? 1 - centre_ : centre_;
    const float x = fabsf((static_cast<float>(j) - centre_ + 0.5F) * squeeze_);
    if (x < 1) return (1.5F * x - 2.5F) * x * x + 1;
    return x < 2 ? ((-0.5F * x + 2.5F) * x - 4) * x + 2 : 0;
  }

  TF_HOST_DEVICE float total() const {
    float sum = 0;
    for (uint32_t j = first_; j < end_; ++j) sum += weight(j);
    return sum;
  }

 private:
  Filter filter_;
  uint32_t first_ = 0;
  uint32_t end_ = 0;
  float centre_ = 0;  // bilinear: the second tap's share
  float squeeze_ = 1;
};

}  // namespace tf::radio
