#pragma once

#include <span>

namespace tf::radio::cpu {

// `out` may be `x`.
void layer_norm(std::span<const float> x, std::span<const float> gain, std::span<const float> bias, float epsilon,
                std::span<float> out);

}  // namespace tf::radio::cpu
