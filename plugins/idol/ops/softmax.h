#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "plugins/idol/ops/terms.h"

namespace tf::idol::cpu {

// Smaller weights count for nothing, and subnormal ones would slow the GEMM that follows.
inline constexpr double kLeastExponent = -64;

// In place, of scale * scores. The denominator is summed in float64.
template <typename T>
void softmax(std::span<T> scores, T scale) {
  const T most = std::ranges::max(scores);
  double sum = 0;
  for (T& score : scores) {
    const T exponent = scale * (score - most);
    sum += score = exponent < kLeastExponent ? 0 : std::exp(exponent);
  }
  const auto share = static_cast<T>(1 / sum);
  for (T& score : scores) score *= share;
}

}  // namespace tf::idol::cpu

namespace tf::idol::cuda {

inline constexpr uint32_t kSoftmaxThreads = 512;

// Of scale * scores, row by row: in place, or into terms. What pads a row to a multiple of 4 becomes zero.
struct Softmax {
  static constexpr const char* kName = "softmax";

  float* scores = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
  uint32_t stride = 0;  // a multiple of 4
  float scale = 1;      // positive
  Terms terms{};
};

void run(const Queue& queue, const Softmax& op);

}  // namespace tf::idol::cuda
