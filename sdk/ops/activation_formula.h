// The activations in float64, for the cases of the ops that apply one.
#pragma once

#include <numbers>

#include "sdk/contract/bound.h"
#include "sdk/contract/formula.h"
#include "sdk/ops/activation.h"

namespace tf::sdk::formula {

// Twice the argument of GELU's tanh.
inline double gelu_logit(double x) { return 2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x); }

inline double activate(Activation kind, double x) {
  if (kind == Activation::kSilu) return silu(x);
  if (kind == Activation::kGeluTanh) return x * sigmoid(gelu_logit(x));
  if (kind == Activation::kReluSquared) return x < 0 ? 0 : x * x;
  return x;
}

// A kernel's fp32 roundings at an exact x.
inline double activation_rounds(Activation kind, double x) {
  if (kind == Activation::kSilu) return contract::silu_rounds(x);
  if (kind != Activation::kGeluTanh) return kind == Activation::kNone ? 0 : 1;
  // The logit's 5 and the exponential's count by the exponential's share of the divisor; then a sum and a division.
  const double z = gelu_logit(x);
  return sigmoid(-z) * (5 * std::fabs(z) + contract::exp_rounds(z)) + 1 + 4;
}

}  // namespace tf::sdk::formula
