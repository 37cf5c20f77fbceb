#include "plugins/idol/prepare/bitmap.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace tf::idol {
namespace {

constexpr double kLobes = 3;
constexpr int kFractionBits = 22;

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }
double lanczos(double x) { return x >= -kLobes && x < kLobes ? sinc(x) * sinc(x / kLobes) : 0; }

// What one output along an axis is made of.
struct Filter {
  uint32_t first = 0;
  std::vector<int32_t> weights;  // in fixed point
};

Filter filter_for(uint32_t output, uint32_t from, uint32_t to) {
  const double scale = static_cast<double>(from) / to;
  const double stretch = std::max(scale, 1.0);
  const double centre = (output + 0.5) * scale;
  const auto first = static_cast<uint32_t>(std::max(centre - kLobes * stretch + 0.5, 0.0));
  const auto end = std::min(static_cast<uint32_t>(std::floor(centre + kLobes * stretch + 0.5)), from);
  std::vector<double> exact(end - first);
  double sum = 0;
  for (uint32_t i = first; i < end; ++i) sum += exact[i - first] = lanczos((i - centre + 0.5) * (1 / stretch));
  Filter filter{first, {}};
  for (const double weight : exact) {
    filter.weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight / sum, kFractionBits))));
  }
  return filter;
}

// `in` is [lines, from, run] and `out` [lines, to, run].
void resample(const uint8_t* in, uint8_t* out, size_t lines, uint32_t from, uint32_t to, size_t run) {
  std::vector<Filter> filters(to);
  for (uint32_t i = 0; i < to; ++i) filters[i] = filter_for(i, from, to);
  for (size_t line = 0; line < lines; ++line) {
    for (const Filter& filter : filters) {
      const uint8_t* source = in + (line * from + filter.first) * run;
      for (size_t i = 0; i < run; ++i) {
        int32_t sum = 1 << (kFractionBits - 1);
        for (size_t tap = 0; tap < filter.weights.size(); ++tap) sum += filter.weights[tap] * source[tap * run + i];
        *out++ = static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
      }
    }
  }
}

template <typename Change>
void change_colours(Bitmap& picture, const Change& change) {
  if (picture.channels != 4) return;
  for (size_t i = 0; i < picture.bytes.size(); i += 4) {
    uint8_t* pixel = &picture.bytes[i];
    for (int channel = 0; channel < 3; ++channel) pixel[channel] = change(pixel[channel], pixel[3]);
  }
}

uint8_t times_alpha(int colour, int alpha) { return (colour * alpha + 127) / 255; }
uint8_t over_alpha(int colour, int alpha) { return alpha == 0 ? colour : std::min(255 * colour / alpha, 255); }

Bitmap without_alpha(Bitmap picture) {
  if (picture.channels == 3) return picture;
  Bitmap colours(picture.size, 3);
  for (uint64_t i = 0; i < picture.size.pixels(); ++i) std::copy_n(&picture.bytes[4 * i], 3, &colours.bytes[3 * i]);
  return colours;
}

}  // namespace

Bitmap resized(Bitmap picture, Size size) {
  if (picture.size == size) return picture;
  const auto [width, height] = picture.size;
  const uint32_t channels = picture.channels;
  change_colours(picture, times_alpha);
  if (width != size.width) {
    Bitmap next({size.width, height}, channels);
    resample(picture.bytes.data(), next.bytes.data(), height, width, size.width, channels);
    picture = std::move(next);
  }
  if (height != size.height) {
    Bitmap next(size, channels);
    resample(picture.bytes.data(), next.bytes.data(), 1, height, size.height, size_t{size.width} * channels);
    picture = std::move(next);
  }
  change_colours(picture, over_alpha);
  return picture;
}

Bitmap cropped(const Bitmap& picture, int64_t left, int64_t top, Size size) {
  Bitmap part(size, picture.channels);
  const int64_t first = std::max<int64_t>(left, 0);
  const int64_t across = std::min<int64_t>(left + size.width, picture.size.width) - first;
  const int64_t bottom = std::min<int64_t>(top + size.height, picture.size.height);
  for (int64_t y = std::max<int64_t>(top, 0); across > 0 && y < bottom; ++y) {
    std::copy_n(picture.at(first, y), across * picture.channels, part.at(first - left, y - top));
  }
  return part;
}

Bitmap over_black(Bitmap picture) {
  change_colours(picture, times_alpha);
  return without_alpha(std::move(picture));
}

Bitmap over_white(Bitmap picture) {
  change_colours(picture, [](int colour, int alpha) { return times_alpha(colour, alpha) + 255 - alpha; });
  return without_alpha(std::move(picture));
}

}  // namespace tf::idol
