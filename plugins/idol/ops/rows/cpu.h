#pragma once

#include <cstdint>

#include "plugins/idol/ops/rows/formula.h"
#include "sdk/ops/rows.h"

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
