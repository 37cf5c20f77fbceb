#include "plugins/radio/ops/resize.h"

#include <algorithm>

namespace tf::radio::cpu {

using sdk::cpu::Range;
using sdk::cpu::RowSpan;

void resize_across(Filter filter, const uint8_t* source, uint32_t width, Range columns, RowSpan band) {
  for (size_t column = columns.begin; column < columns.end; ++column) {
    const Taps taps(filter, width, band.width / kChannels, column);
    const float total = taps.total();
    const RowSpan pixels = band.columns(column * kChannels, kChannels);
    for (size_t line = 0; line < band.count; ++line) std::ranges::fill(pixels[line], 0.0F);
    for (uint32_t tap = taps.first(); tap < taps.end(); ++tap) {
      const float weight = taps.weight(tap) / total;
      for (size_t line = 0; line < band.count; ++line) {
        const uint8_t* pixel = source + (line * width + tap) * kChannels;
        for (size_t channel = 0; channel < kChannels; ++channel) pixels[line][channel] += weight * pixel[channel];
      }
    }
  }
}

void resize_down(Filter filter, RowSpan band, uint32_t first_line, uint32_t height, RowSpan picture) {
  const auto end_line = static_cast<uint32_t>(first_line + band.count);
  // No line before this one reaches the band: a filter spans two lines of the coarser picture each way.
  const size_t reach = 3 + 3 * picture.count / height;
  const size_t centre = size_t{first_line} * picture.count / height;
  for (size_t line = centre - std::min(centre, reach); line < picture.count; ++line) {
    const Taps taps(filter, height, picture.count, line);
    if (taps.first() >= end_line) break;
    const float total = taps.total();
    const std::span<float> sums = picture[line];
    if (taps.first() >= first_line) std::ranges::fill(sums, 0.0F);
    for (uint32_t tap = std::max(taps.first(), first_line); tap < std::min(taps.end(), end_line); ++tap) {
      const float weight = taps.weight(tap) / total;
      const std::span<const float> samples = band[tap - first_line];
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * samples[i];
    }
  }
}

void take_patch(const Preprocessing& preprocessing, RowSpan patch, std::span<float> out) {
  auto next = out.begin();
  for (size_t channel = 0; channel < kChannels; ++channel) {
    for (size_t line = 0; line < patch.count; ++line) {
      for (size_t at = channel; at < patch.width; at += kChannels) {
        *next++ = (patch[line][at] / 255 - preprocessing.mean[channel]) / preprocessing.deviation[channel];
      }
    }
  }
}

}  // namespace tf::radio::cpu
