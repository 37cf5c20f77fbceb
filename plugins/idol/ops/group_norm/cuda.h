// GroupNorm in steps, none of which sums by atomics. Channels are a multiple of 4.
#pragma once

#include "plugins/idol/ops/cuda.h"

namespace tf::idol::cuda {

inline constexpr uint32_t kChunkPixels = 256;
inline constexpr uint32_t kChunkLanes = 32;  // threads that share one channel of a chunk
inline constexpr uint32_t kFinishThreads = 1024;

struct Grouped {
  const float* values = nullptr;  // [pixels, channels]
  uint32_t pixels = 0;
  uint32_t channels = 0;
  uint32_t group_width = 1;

  __host__ __device__ uint32_t chunks() const { return divide_up(pixels, kChunkPixels); }
};

// The sum of each channel over each chunk: of its values, or of their squared deviations from the group's mean.
struct ChunkSums {
  Grouped x;
  const float* means = nullptr;  // [groups]; null for the values
  float* sums = nullptr;         // [channels, chunks]
};

// For each group, sum / count: its mean. With an epsilon, 1 / sqrt(sum / count + epsilon): its scale.
struct FinishSums {
  const float* sums = nullptr;  // [groups, terms]
  uint32_t groups = 0;
  uint32_t terms = 0;
  float count = 0;
  float epsilon = 0;
  float* out = nullptr;
};

// Both at once, from what a convolution gathered.
struct MergeSummaries {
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

void run_planted(const Queue& queue, const ChunkSums& op);
void run_planted(const Queue& queue, const FinishSums& op);
void run_planted(const Queue& queue, const ApplyNorm& op);

}  // namespace tf::idol::cuda
