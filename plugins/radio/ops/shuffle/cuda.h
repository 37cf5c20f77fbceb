#pragma once

#include <cstdint>

#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

// The pixel shuffle and then an RMS norm, of bf16 values.
struct Shuffle {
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
