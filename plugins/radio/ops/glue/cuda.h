// What follows a Linear. R rounds to bf16; arrays are dense [rows, width], and the width is a multiple of 8.
#pragma once

#include <cstdint>

#include "plugins/radio/ops/glue/formula.h"
#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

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

// x = R(sums + bias), and then the same. For a product whose plan takes no bias.
struct Glue {
  const float* sums = nullptr;
  const uint16_t* bias = nullptr;  // [width]
  Finish finish{};
};

void run(const sdk::cuda::Queue& queue, const Pointwise& op);
void run(const sdk::cuda::Queue& queue, const Glue& op);

// For the contract. The bias alone, out = R(sums + bias), which a Glue must equal when a Pointwise follows it.
void run_bias(const sdk::cuda::Queue& queue, const Glue& op);
// A control: the glue of an erf GELU, but x is not rounded.
void run_unrounded(const sdk::cuda::Queue& queue, const Glue& op);

}  // namespace tf::radio::cuda
