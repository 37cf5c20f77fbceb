// The encoder's last step: from its moments to the rows that Idol conditions on.
#pragma once

#include <algorithm>
#include <cmath>

#include "plugins/idol/ops/terms.h"
#include "sdk/cpu/row_span.h"

namespace tf::idol::formula {

inline constexpr double kLeastLogVariance = -30;
inline constexpr double kMostLogVariance = 20;

struct LatentPlace {
  uint64_t cell = 0;  // counted line by line
  uint32_t channel = 0;
};

// Where value `k` of patch `row` lies in a latent `cells_across` wide: k = (channel * patch + dy) * patch + dx.
inline LatentPlace latent_place(uint64_t row, uint32_t k, uint32_t cells_across, uint32_t patch) {
  const uint32_t patches_across = cells_across / patch;
  const uint64_t line = row / patches_across * patch + k / patch % patch;
  return {line * cells_across + row % patches_across * patch + k % patch, k / (patch * patch)};
}

// A cell's moments are its means, then its log variances. std::clamp keeps a NaN, as it must.
inline double sampled(double mean, double log_variance, double noise) {
  return mean + std::exp(std::clamp(log_variance, kLeastLogVariance, kMostLogVariance) / 2) * noise;
}

// `latent` is sampled, or with no noise the mean alone.
inline double row_value(double latent, double mean, double deviation) { return (latent - mean) / deviation; }

}  // namespace tf::idol::formula

namespace tf::idol::cpu {

// A few values a pixel, so the formula itself serves.
template <typename T>
struct LatentRows {
  uint32_t cells_across = 0;
  uint32_t channels = 0;
  uint32_t patch = 1;
  const T* moments = nullptr;    // [cells, 2 channels]
  const float* noise = nullptr;  // [cells, channels]; null for the mean
  const float* mean = nullptr;   // both [channels * patch * patch]
  const float* deviation = nullptr;
  float* rows = nullptr;

  void write(sdk::cpu::Range patches) const {
    const uint32_t width = channels * patch * patch;
    for (uint64_t row = patches.begin; row < patches.end; ++row) {
      for (uint32_t k = 0; k < width; ++k) {
        const auto [cell, channel] = formula::latent_place(row, k, cells_across, patch);
        const T* pair = moments + 2 * cell * channels + channel;
        const double latent = noise ? formula::sampled(*pair, pair[channels], noise[cell * channels + channel]) : *pair;
        rows[row * width + k] = static_cast<float>(formula::row_value(latent, mean[k], deviation[k]));
      }
    }
  }
};

}  // namespace tf::idol::cpu

namespace tf::idol::cuda {

// The moments, sampled, cut into patches and normalised, after some rows of zeros.
struct ConditionRows {
  static constexpr const char* kName = "condition_rows";

  const float* moments = nullptr;  // [cells, 2 channels]
  const float* noise = nullptr;    // [cells, channels]; null for the mean
  uint32_t cells_across = 0;
  uint32_t channels = 0;
  uint32_t patch = 1;
  const float* mean = nullptr;  // [row_width()]
  const float* deviation = nullptr;
  uint32_t zero_rows = 0;
  uint32_t patches = 0;
  float* rows = nullptr;  // [zero_rows + patches, row_width()]

  TF_HOST_DEVICE uint32_t row_width() const { return channels * patch * patch; }
};

void run(const Queue& queue, const ConditionRows& op);

}  // namespace tf::idol::cuda
