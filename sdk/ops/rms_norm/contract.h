// What the two norms' cases share.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "sdk/contract/trial.h"

namespace tf::sdk::contract {

inline constexpr float kNormEpsilon = 1e-5F;

// CUDA: a product and three sums for every 4 columns of a thread, then two butterflies. Then the mean and epsilon
// (halved by the root), rsqrtf's 2 ulp and two products. CPU: float64 up to the scale's rounding, and two products.
inline Precision norm_precision(const Tensor& output, uint32_t terms, bool on_cuda) {
  if (!on_cuda) return {output.type(), static_cast<double>(terms), 3};
  return {output.type(), 4 + std::ceil(terms / 1024.0) + 10, 1 + 4 + 2};
}

inline SumsMargin norm_margin() {
  return {3, "squares cannot cancel, so a bf16 tree loses at most one rounding a level, and the output is bf16"};
}

// Squares cannot cancel. Instead a first one of 2^20 is followed, at every power of two, by one that bf16 would drop.
inline void make_squares_exact(Trial& trial, std::span<float> x, const Precision& precision) {
  std::vector<float> squares(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = i == 0 ? 1024 : (i & (i - 1)) == 0 ? 63 : 0;
    squares[i] = x[i] * x[i];
  }
  trial.replay(squares, precision, [&](double sum) { return 1 / std::sqrt(sum / x.size() + kNormEpsilon); });
}

}  // namespace tf::sdk::contract
