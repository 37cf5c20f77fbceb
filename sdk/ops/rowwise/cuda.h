#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/ops/candidates/node_grid.h"

namespace tf::sdk::cuda {

// The small steps between a drafter's products, in this order and each optional: silu(rms_norm(input + bias)) * factor.
struct Rowwise {
  Rows input{};
  NodeGrid spread{};            // if set, each row is a node, and its input is its slot's row
  const float* bias = nullptr;  // [bias_rows, width], taken in turn
  uint32_t bias_rows = 1;
  const float* gain = nullptr;  // [width]: the norm's
  float epsilon = 0;
  bool silu = false;
  Rows factor{};
  // Either or both. `output` may be `input`, unless that is spread.
  Rows output{};
  Operand operand{};
  uint32_t first_column = 0;  // of the operand, whose padding is cleared with its last columns
};

void run(const Queue& queue, const Pass& pass, const Rowwise& op);

}  // namespace tf::sdk::cuda
