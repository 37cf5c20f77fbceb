#pragma once

#include <cmath>
#include <numeric>
#include <span>

#include "sdk/program/op.h"

namespace tf::radio::cpu {

// `out` may be `x`.
inline void layer_norm(std::span<const float> x, std::span<const float> gain, std::span<const float> bias,
                       float epsilon, std::span<float> out) {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  double squares = 0;
  for (const double value : x) squares += (value - mean) * (value - mean);
  const double scale = 1 / std::sqrt(squares / count + epsilon);
  for (size_t i = 0; i < x.size(); ++i) out[i] = static_cast<float>(gain[i] * ((x[i] - mean) * scale) + bias[i]);
}

}  // namespace tf::radio::cpu

namespace tf::radio::cuda {

inline constexpr uint32_t kMostNormWidth = 2048;

// LayerNorm of bf16 [rows, width]. The width is a multiple of 8.
struct Normalize {
  static constexpr const char* kName = "layer_norm";

  const uint16_t* x = nullptr;
  const uint16_t* gain = nullptr;
  const uint16_t* bias = nullptr;
  float epsilon = 0;
  uint16_t* out = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
};

void run(const sdk::cuda::Queue& queue, const Normalize& op);

}  // namespace tf::radio::cuda
