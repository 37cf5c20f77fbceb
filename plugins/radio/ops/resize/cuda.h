#pragma once

#include <cstdint>

#include "plugins/radio/ops/resize/taps.h"
#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

// Resizes a picture, normalises it and cuts it into patches, one band of its lines at a time.
struct Resize {
  Filter filter = Filter::kBicubic;
  uint32_t from_width = 0;
  uint32_t from_height = 0;
  uint32_t to_width = 0;  // both are whole patches
  uint32_t to_height = 0;
  float mean[3] = {};
  float deviation[3] = {};

  float* narrowed = nullptr;    // scratch: [a band's lines, to_width, RGB]
  float* unfinished = nullptr;  // scratch: [to_height, to_width, RGB], the sums that wait for a later band

  uint16_t* patches = nullptr;  // bf16 [patches, (channel, line, column)]
  uint32_t patch_side = 0;
  uint32_t patch_stride = 0;  // in values
};

struct Band {
  const uint8_t* pixels = nullptr;  // [lines, from_width, RGB]
  uint32_t first_line = 0;
  uint32_t lines = 0;
};

// Bands come in order. Where the picture is cut into them does not move a bit.
void run(const sdk::cuda::Queue& queue, const Resize& op, const Band& band);

}  // namespace tf::radio::cuda
