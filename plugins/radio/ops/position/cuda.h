#pragma once

#include <cstdint>

#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

// Starts the residual stream: the prefix rows, and then each patch's position. All is bf16, and `width` wide.
struct PlacePositions {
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
