#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace tf::idol::cpu {

// Smaller weights count for nothing, and subnormal ones would slow the product that follows.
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
