// GroupNorm in two passes, with sums in float64. Each function takes a range of chunks of pixels; in this order:
// sum_chunks, finish_means, sum_chunks of squares, finish_scales, apply.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "sdk/ops/rows.h"

namespace tf::idol::cpu {

inline constexpr size_t kNormChunkPixels = 256;

template <typename T>
struct GroupNorm {
  size_t pixels = 0;
  size_t channels = 0;
  size_t groups = 0;
  double epsilon = 0;
  bool with_silu = false;
  const T* x = nullptr;
  const T* gain = nullptr;
  const T* bias = nullptr;
  T* y = nullptr;             // may be `x`
  double* scratch = nullptr;  // [scratch_values()]: the means, the scales, and each chunk's sums

  size_t chunks() const { return (pixels + kNormChunkPixels - 1) / kNormChunkPixels; }
  size_t scratch_values() const { return (2 + chunks()) * groups; }

  template <bool kOfSquaredDeviations>
  void sum_chunks(sdk::cpu::Range range) const {
    std::fill(sums(range.begin), sums(range.end), 0.0);
    for_each_group(range, [&](size_t chunk, size_t group, size_t first, size_t /*channel*/) {
      double sum = 0;
      for (size_t i = first; i < first + channels / groups; ++i) {
        sum += kOfSquaredDeviations ? (x[i] - means()[group]) * (x[i] - means()[group]) : x[i];
      }
      sums(chunk)[group] += sum;
    });
  }

  void finish_means() const {
    for (size_t group = 0; group < groups; ++group) means()[group] = average(group);
  }

  void finish_scales() const {
    for (size_t group = 0; group < groups; ++group) scales()[group] = 1 / std::sqrt(average(group) + epsilon);
  }

  void apply(sdk::cpu::Range range) const {
    for_each_group(range, [&](size_t /*chunk*/, size_t group, size_t first, size_t channel) {
      for (size_t i = first; i < first + channels / groups; ++i, ++channel) {
        const auto value = static_cast<T>((x[i] - means()[group]) * scales()[group] * gain[channel] + bias[channel]);
        y[i] = with_silu ? value / (1 + std::exp(-value)) : value;
      }
    });
  }

 private:
  double* means() const { return scratch; }
  double* scales() const { return scratch + groups; }
  double* sums(size_t chunk) const { return scratch + (2 + chunk) * groups; }

  double average(size_t group) const {
    double total = 0;
    for (size_t chunk = 0; chunk < chunks(); ++chunk) total += sums(chunk)[group];
    const size_t count = pixels * channels / groups;
    return total / static_cast<double>(count);
  }

  // Calls `body` for each group of each pixel, with the place and the channel of its first value.
  template <typename Body>
  void for_each_group(sdk::cpu::Range range, const Body& body) const {
    const size_t width = channels / groups;
    for (size_t pixel = range.begin * kNormChunkPixels; pixel < std::min(range.end * kNormChunkPixels, pixels);
         ++pixel) {
      for (size_t group = 0; group < groups; ++group) {
        body(pixel / kNormChunkPixels, group, pixel * channels + group * width, group * width);
      }
    }
  }
};

}  // namespace tf::idol::cpu
