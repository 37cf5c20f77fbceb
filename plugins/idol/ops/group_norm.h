#pragma once

#include <algorithm>
#include <cmath>

#include "plugins/idol/ops/terms.h"
#include "sdk/cpu/row_span.h"

namespace tf::idol::cpu {

inline constexpr size_t kNormChunkPixels = 256;

// GroupNorm in two passes, with sums in float64. Each function takes a range of chunks of pixels; in this order:
// sum_chunks, finish_means, sum_chunks of squares, finish_scales, apply.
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

namespace tf::idol::cuda {

// GroupNorm in steps, none of which sums by atomics. Channels are a multiple of 4.

inline constexpr uint32_t kChunkPixels = 256;
inline constexpr uint32_t kChunkLanes = 32;  // threads that share one channel of a chunk
inline constexpr uint32_t kFinishThreads = 1024;

struct Grouped {
  const float* values = nullptr;  // [pixels, channels]
  uint32_t pixels = 0;
  uint32_t channels = 0;
  uint32_t group_width = 1;

  TF_HOST_DEVICE uint32_t chunks() const { return divide_up(pixels, kChunkPixels); }
};

// The sum of each channel over each chunk: of its values, or of their squared deviations from the group's mean.
struct ChunkSums {
  static constexpr const char* kName = "chunk_sums";

  Grouped x;
  const float* means = nullptr;  // [groups]; null for the values
  float* sums = nullptr;         // [channels, chunks]
};

// For each group, sum / count: its mean. With an epsilon, 1 / sqrt(sum / count + epsilon): its scale.
struct FinishSums {
  static constexpr const char* kName = "finish_sums";

  const float* sums = nullptr;  // [groups, terms]
  uint32_t groups = 0;
  uint32_t terms = 0;
  float count = 0;
  float epsilon = 0;
  float* out = nullptr;
};

// Both at once, from what a convolution gathered.
struct MergeSummaries {
  static constexpr const char* kName = "merge_summaries";

  const Summary* summaries = nullptr;  // [groups, terms]
  uint32_t groups = 0;
  uint32_t terms = 0;
  float count = 0;
  float epsilon = 0;
  float* means = nullptr;
  float* scales = nullptr;
};

enum class Apply : uint8_t { kCopy, kNorm, kNormSilu };

// (x - mean) * scale * gain + bias, and then SiLU. kCopy only splits x into terms.
struct ApplyNorm {
  static constexpr const char* kName = "apply_norm";

  Grouped x;
  Apply apply = Apply::kCopy;
  const float* means = nullptr;
  const float* scales = nullptr;
  const float* gain = nullptr;
  const float* bias = nullptr;
  float* values = nullptr;  // or null, for
  Terms terms{};
};

void run(const Queue& queue, const ChunkSums& op);
void run(const Queue& queue, const FinishSums& op);
void run(const Queue& queue, const MergeSummaries& op);
void run(const Queue& queue, const ApplyNorm& op);

}  // namespace tf::idol::cuda
