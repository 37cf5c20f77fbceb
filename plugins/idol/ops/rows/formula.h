#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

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
