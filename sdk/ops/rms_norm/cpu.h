#pragma once

#include <span>

namespace tf::sdk::cpu {

// `out` may be `x`.
void rms_norm(std::span<const float> x, std::span<const float> gain, float epsilon, std::span<float> out);

}  // namespace tf::sdk::cpu
