// What follows a Linear's GEMM: its bias, its activation and the residual.
#pragma once

#include <cmath>
#include <numbers>
#include <span>

#include "sdk/program/op.h"

namespace tf::radio {

enum class Activation : uint8_t { kNone, kTanhGelu, kErfGelu, kRelu2 };

namespace formula {

inline double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kTanhGelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kErfGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kRelu2:
      return x < 0 ? 0 : x * x;
    default:
      return x;
  }
}

}  // namespace formula

}  // namespace tf::radio

namespace tf::radio::cpu {

// Each works in place, on one row. An empty bias is none.
inline void add_bias(std::span<float> x, std::span<const float> bias) {
  for (size_t i = 0; i < bias.size(); ++i) x[i] += bias[i];
}

inline void erf_gelu(std::span<float> x) {
  for (float& value : x) value = 0.5F * value * (1 + std::erf(value * (std::numbers::sqrt2_v<float> / 2)));
}

// residual += scale * x. An empty scale is 1.
inline void add_branch(std::span<const float> x, std::span<const float> scale, std::span<float> residual) {
  for (size_t i = 0; i < x.size(); ++i) residual[i] += scale.empty() ? x[i] : scale[i] * x[i];
}

}  // namespace tf::radio::cpu

namespace tf::radio::cuda {

// R rounds to bf16; arrays are dense [rows, width], and the width is a multiple of 8.

// The last step of each op here: out = R(R(activation(x)) + residual).
struct Finish {
  Activation activation = Activation::kNone;
  const uint16_t* residual = nullptr;  // may be absent, or be `out`
  uint16_t* out = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
};

struct Pointwise {
  const uint16_t* x = nullptr;  // may be `out`
  Finish finish{};
};

// x = R(sums + bias), and then the same. For a GEMM whose plan takes no bias.
struct Glue {
  const float* sums = nullptr;
  const uint16_t* bias = nullptr;  // [width]
  Finish finish{};
};

void run(const sdk::cuda::Queue& queue, const Pointwise& op);
void run(const sdk::cuda::Queue& queue, const Glue& op);

}  // namespace tf::radio::cuda
