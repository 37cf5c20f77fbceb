#include "core/media/pixels.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/media/codecs.h"

namespace tf::core {
namespace {

using enum Orientation;

bool swaps_sides(Orientation orientation) { return orientation >= kTranspose; }

}  // namespace

PictureSize upright_size(PictureSize stored, Orientation orientation) {
  return swaps_sides(orientation) ? PictureSize{stored.height, stored.width} : stored;
}

Picture make_upright(Picture stored, Orientation orientation) {
  if (orientation == kUpright) return stored;
  // Where the upright picture's first pixel is stored, and how far its neighbours are from there.
  const ptrdiff_t channels = stored.channels;
  ptrdiff_t across = channels;
  ptrdiff_t down = channels * stored.size.width;
  const uint8_t* corner = stored.pixels.data();
  if (orientation == kMirror || orientation == kHalfTurn || orientation == kTransverse || orientation == kTurnLeft) {
    corner += across * (stored.size.width - 1);
    across = -across;
  }
  if (orientation == kHalfTurn || orientation == kFlip || orientation == kTurnRight || orientation == kTransverse) {
    corner += down * (stored.size.height - 1);
    down = -down;
  }
  if (swaps_sides(orientation)) std::swap(across, down);

  Picture upright = blank_picture(upright_size(stored.size, orientation), stored.channels);
  const ptrdiff_t width = upright.size.width;
  const ptrdiff_t height = upright.size.height;
  // In strips, so that the lines of a turned picture stay in the cache.
  constexpr ptrdiff_t kStrip = 64;
  for (ptrdiff_t left = 0; left < width; left += kStrip) {
    for (ptrdiff_t y = 0; y < height; ++y) {
      uint8_t* to = upright.pixels.data() + (y * width + left) * channels;
      for (ptrdiff_t x = left; x < std::min(left + kStrip, width); ++x, to += channels) {
        const uint8_t* from = corner + y * down + x * across;
        std::copy_n(from, 3, to);
        if (channels == 4) to[3] = from[3];
      }
    }
  }
  return upright;
}

void undo_premultiplying(Picture& picture) {
  for (size_t at = 0; picture.channels == 4 && at < picture.pixels.size(); at += 4) {
    uint8_t* pixel = &picture.pixels[at];
    for (size_t c = 0; c < 3 && pixel[3] != 0; ++c)
      pixel[c] = std::min((pixel[c] * 255 + pixel[3] / 2) / pixel[3], 255);
  }
}

Picture over_white(Picture picture) {
  if (picture.channels == 3) return picture;
  uint8_t* pixels = picture.pixels.data();
  const size_t count = picture.pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t alpha = pixels[4 * i + 3];
    for (size_t c = 0; c < 3; ++c) pixels[3 * i + c] = (pixels[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  picture.pixels.resize(3 * count);
  picture.channels = 3;
  return picture;
}

PictureSize shrunk_size(PictureSize size, uint32_t factor) {
  return {(size.width + factor - 1) / factor, (size.height + factor - 1) / factor};
}

Picture shrink(Picture picture, uint32_t factor) {
  if (factor == 1) return picture;
  const size_t width = picture.size.width;
  const size_t height = picture.size.height;
  Picture small = blank_picture(shrunk_size(picture.size, factor), picture.channels);
  uint8_t* to = small.pixels.data();
  for (size_t top = 0; top < height; top += factor) {
    for (size_t left = 0; left < width; left += factor) {
      const size_t bottom = std::min(top + factor, height);
      const size_t right = std::min(left + factor, width);
      const size_t area = (bottom - top) * (right - left);
      for (size_t c = 0; c < picture.channels; ++c) {
        size_t sum = area / 2;
        for (size_t y = top; y < bottom; ++y) {
          for (size_t x = left; x < right; ++x) sum += picture.pixels[(y * width + x) * picture.channels + c];
        }
        *to++ = sum / area;
      }
    }
  }
  return small;
}

}  // namespace tf::core
