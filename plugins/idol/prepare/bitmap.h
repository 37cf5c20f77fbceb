#pragma once

#include <cstdint>
#include <vector>

#include "plugins/idol/size.h"

namespace tf::idol {

struct Bitmap {
  Bitmap() = default;
  Bitmap(Size size, uint32_t channels) : size(size), channels(channels), bytes(size.pixels() * channels) {}

  uint8_t* at(uint64_t x, uint64_t y) { return &bytes[(y * size.width + x) * channels]; }
  const uint8_t* at(uint64_t x, uint64_t y) const { return &bytes[(y * size.width + x) * channels]; }

  Size size;
  uint32_t channels = 3;  // RGB, or RGBA with straight alpha
  std::vector<uint8_t> bytes;
};

// Lanczos-3, with the bytes that Pillow's Image.resize gives.
Bitmap resized(Bitmap picture, Size size);
// What lies outside the picture is zero.
Bitmap cropped(const Bitmap& picture, int64_t left, int64_t top, Size size);
// RGB, from RGBA.
Bitmap over_black(Bitmap picture);
Bitmap over_white(Bitmap picture);

}  // namespace tf::idol
