#pragma once

#include <cstdint>
#include <span>

#include "plugins/idol/size.h"

namespace tf::idol::formula {

// The encoder's input for a byte, whose share of 255 is an fp32 value.
inline double pixel_value(uint8_t byte) { return 2.0 * (static_cast<float>(byte) / 255.0F) - 1; }

// Calls `add` with each product that output (row, column, channel) sums; the bias and any residual are further terms.
// `x` is [height, width, channels] and `weight` [outputs, channels, side, side].
template <typename Values, typename Add>
void conv_terms(Window window, const Values& x, Shape input, std::span<const float> weight, uint32_t row,
                uint32_t column, uint32_t channel, const Add& add) {
  const uint32_t side = side_of(window);
  for (uint32_t tap = 0; tap < side * side; ++tap) {
    const int64_t r = source_of(window, row, tap / side, input.size.height);
    const int64_t c = source_of(window, column, tap % side, input.size.width);
    for (uint64_t i = 0; i < input.channels; ++i) {
      const double value = r < 0 || c < 0 ? 0 : x[(r * input.size.width + c) * input.channels + i];
      add(value * weight[(uint64_t{channel} * input.channels + i) * side * side + tap]);
    }
  }
}

}  // namespace tf::idol::formula
