#pragma once

#include <cmath>
#include <cstdint>

#include "sdk/ops/host_device.h"

namespace tf::sdk {

inline constexpr uint32_t kCandidateFeatures = 5;

// What the corrector is told of the candidate ranked `rank` of `count`, after a LayerNorm. All arrays have 5 values.
TF_HOST_DEVICE inline void candidate_features(float log_prob, float best_log_prob, uint32_t rank, uint32_t count,
                                              const float* gain, const float* bias, float* out) {
  constexpr float kEpsilon = 1e-5F;
  out[0] = log_prob;
  out[1] = expf(log_prob);
  out[2] = log_prob - best_log_prob;
  out[3] = static_cast<float>(rank) / static_cast<float>(count - 1);
  out[4] = rank == 0 ? 1 : 0;
  float mean = 0;
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) mean += out[i] / kCandidateFeatures;
  float variance = 0;
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) variance += (out[i] - mean) * (out[i] - mean) / kCandidateFeatures;
  const float scale = 1 / sqrtf(variance + kEpsilon);
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) out[i] = (out[i] - mean) * scale * gain[i] + bias[i];
}

}  // namespace tf::sdk
