#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/ops/candidates/node_grid.h"

namespace tf::sdk::cuda {

// Each slot's best tokens, the lower id first in a tie and NaNs last. The pass has a row for each node.
struct TopCandidates {
  Rows logits;  // [block rows, vocab]
  NodeGrid grid;
  const float* gain = nullptr;  // the features' LayerNorm
  const float* bias = nullptr;
  int32_t* tokens = nullptr;   // [nodes]
  float* log_probs = nullptr;  // [nodes]
  Operand features;            // [nodes, 5]
};

void run(const Queue& queue, const Pass& pass, const TopCandidates& op);

}  // namespace tf::sdk::cuda
