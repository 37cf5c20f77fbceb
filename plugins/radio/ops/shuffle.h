#pragma once

#include "sdk/program/op.h"

namespace tf::radio::formula {

// The patch whose features are quarter `part` of shuffled row `row`: top left, top right, bottom left, bottom right.
TF_HOST_DEVICE inline uint32_t shuffled_patch(uint32_t grid_width, uint32_t row, uint32_t part) {
  const uint32_t across = grid_width / 2;
  return (row / across * 2 + part / 2) * grid_width + row % across * 2 + part % 2;
}

}  // namespace tf::radio::formula

namespace tf::radio::cuda {

// The pixel shuffle and then an RMS norm, of bf16 values.
struct Shuffle {
  static constexpr const char* kName = "shuffle";

  const uint16_t* features = nullptr;  // [patches, width], line by line
  const uint16_t* gain = nullptr;      // [4 x width]
  float epsilon = 0;
  uint16_t* out = nullptr;  // [rows, 4 x width]
  uint32_t rows = 0;
  uint32_t width = 0;  // a multiple of 8
  uint32_t grid_width = 0;
};

void run(const sdk::cuda::Queue& queue, const Shuffle& op);

}  // namespace tf::radio::cuda
