// What comes after a Linear's product. Each works in place, on one row.
#pragma once

#include <span>

namespace tf::radio::cpu {

// An empty bias is none.
void add_bias(std::span<float> x, std::span<const float> bias);
void erf_gelu(std::span<float> x);
// residual += scale * x. An empty scale is 1.
void add_branch(std::span<const float> x, std::span<const float> scale, std::span<float> residual);

}  // namespace tf::radio::cpu
