#pragma once

#include <algorithm>
#include <array>

#include "plugins/radio/ops/position/blend.h"

namespace tf::radio::formula {

struct PositionTap {
  uint32_t row;  // of the table
  double weight;
};

// A patch's position is the sum of these. The coordinates are float by definition; the rest is exact.
inline std::array<PositionTap, 4> position_taps(uint32_t table_side, bool align_corners, uint32_t grid_width,
                                                uint32_t grid_height, uint32_t patch) {
  const uint32_t side = std::max(grid_width, grid_height);
  const Blend x = blend_at(table_side, side, patch % grid_width, align_corners);
  const Blend y = blend_at(table_side, side, patch / grid_width, align_corners);
  const double right = x.share;
  const double down = y.share;
  return {{{y.low * table_side + x.low, (1 - down) * (1 - right)},
           {y.low * table_side + x.high, (1 - down) * right},
           {y.high * table_side + x.low, down * (1 - right)},
           {y.high * table_side + x.high, down * right}}};
}

}  // namespace tf::radio::formula
