#pragma once

#include <span>

#include "plugins/radio/ops/taps.h"
#include "sdk/formats/weights.h"
#include "sdk/program/op.h"

namespace tf::radio::cpu {

// Adds a blend of four rows of `table`, [side x side, width], to `row`. `scratch` is as wide.
inline void add_position(const sdk::Matrix& table, uint32_t side, Blend down, Blend across, std::span<float> scratch,
                         std::span<float> row) {
  const auto add = [&](uint32_t y, uint32_t x, float weight) {
    sdk::decode_row(table, y * side + x, scratch.data());
    for (size_t i = 0; i < row.size(); ++i) row[i] += weight * scratch[i];
  };
  add(down.low, across.low, (1 - down.share) * (1 - across.share));
  add(down.low, across.high, (1 - down.share) * across.share);
  add(down.high, across.low, down.share * (1 - across.share));
  add(down.high, across.high, down.share * across.share);
}

}  // namespace tf::radio::cpu

namespace tf::radio::cuda {

// Starts the residual stream: the prefix rows, and then each patch's position. All is bf16, and `width` wide.
struct PlacePositions {
  static constexpr const char* kName = "place_positions";

  const uint16_t* prefix = nullptr;
  uint32_t prefix_rows = 0;
  const uint16_t* table = nullptr;  // [table_side x table_side, width]
  uint32_t table_side = 0;
  bool align_corners = false;
  uint32_t grid_width = 0;
  uint32_t grid_height = 0;
  uint16_t* out = nullptr;
  uint32_t width = 0;  // a multiple of 8
};

void run(const sdk::cuda::Queue& queue, const PlacePositions& op);

}  // namespace tf::radio::cuda
