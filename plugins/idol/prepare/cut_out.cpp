#include "plugins/idol/prepare/cut_out.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sdk/base/refusal.h"

namespace tf::idol {
namespace {

bool has_transparency(const Bitmap& picture) {
  for (size_t i = 3; picture.channels == 4 && i < picture.bytes.size(); i += 4) {
    if (picture.bytes[i] != 255) return true;
  }
  return false;
}

Size with_short_side(Size size, uint32_t side) {
  const double scale = static_cast<double>(side) / std::min(size.width, size.height);
  const auto scaled = [&](uint32_t extent) { return static_cast<uint32_t>(std::nearbyint(extent * scale)); };
  return {scaled(size.width), scaled(size.height)};
}

// Each alpha becomes the least of the 3x3 around it.
Bitmap eroded(const Bitmap& picture) {
  Bitmap thinner = picture;
  const auto [width, height] = picture.size;
  for (uint32_t y = 0; y < height; ++y) {
    for (uint32_t x = 0; x < width; ++x) {
      uint8_t& alpha = thinner.at(x, y)[3];
      for (const uint32_t line : {std::max(y, 1U) - 1, y, std::min(y + 1, height - 1)}) {
        for (const uint32_t column : {std::max(x, 1U) - 1, x, std::min(x + 1, width - 1)}) {
          alpha = std::min(alpha, picture.at(column, line)[3]);
        }
      }
    }
  }
  return thinner;
}

// Inclusive.
struct Box {
  int64_t left;
  int64_t top;
  int64_t right;
  int64_t bottom;
};

Box visible_box(const Bitmap& picture) {
  Box box{picture.size.width, picture.size.height, -1, -1};
  for (int64_t y = 0; y < picture.size.height; ++y) {
    for (int64_t x = 0; x < picture.size.width; ++x) {
      if (picture.at(x, y)[3] != 0) box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x), y};
    }
  }
  return box;
}

// The start and the extent of a stretch about the middle of [first, last], with its edges cut toward zero.
std::pair<int64_t, uint32_t> stretch_about(int64_t first, int64_t last, double half) {
  const double centre = static_cast<double>(first + last) / 2;
  const auto start = static_cast<int64_t>(centre - half);
  return {start, static_cast<int64_t>(centre + half) - start};
}

}  // namespace

Bitmap centred_cut_out(Bitmap picture, double margin) {
  if (!has_transparency(picture)) {
    if (picture.size == kIdolSize) return over_black(std::move(picture));
    sdk::refuse_call(
        "Idol needs a cut-out, and this {}x{} picture has no transparency: remove its background and save it with "
        "alpha, or give an already prepared picture of {}x{}",
        picture.size.width, picture.size.height, kIdolSize.width, kIdolSize.height);
  }
  const Size size = with_short_side(picture.size, kIdolSize.width);
  picture = eroded(resized(std::move(picture), size));
  const Box box = visible_box(picture);
  const int64_t extent = std::max(box.right - box.left, box.bottom - box.top);
  if (extent <= 0) sdk::refuse_call("the cut-out is empty: all of it is transparent, or all but specks");

  const double half = static_cast<double>(extent) / 2 * margin;
  const auto [left, width] = stretch_about(box.left, box.right, half);
  const auto [top, height] = stretch_about(box.top, box.bottom, half);
  return over_black(resized(cropped(picture, left, top, {width, height}), kIdolSize));
}

}  // namespace tf::idol
