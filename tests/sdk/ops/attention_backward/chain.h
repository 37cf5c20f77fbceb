// The whole backward pass of one attention layer, as the seven steps chained.
#pragma once

#include "sdk/contract/formula.h"
#include "sdk/ops/attention_backward/geometry.h"

namespace tf::testing {

// Shapes are those of sdk/ops/attention_backward/cuda.h. The gradient of y arrives as parts and a nudge to be added.
struct Layer {
  static constexpr uint32_t kParts = 3;

  sdk::attention_backward::Geometry geometry;
  sdk::formula::Values q, k, v, q_gain, k_gain, frequencies, prefix_keys, prefix_values, y, dy_parts, dy_nudge;
};

// Of the three projections.
struct Gradients {
  sdk::formula::Values q, k, v;
};

Gradients chain_formulas(const Layer& layer);
Gradients chain_kernels(const Layer& layer);

}  // namespace tf::testing
