#pragma once

#include <cmath>
#include <span>

namespace tf::sdk::cpu {

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
inline float silu(float x) { return x * sigmoid(x); }

// Both work in place, and let a NaN through.
void relu2(std::span<float> x);
void silu_gate(std::span<float> x, std::span<const float> gate);

}  // namespace tf::sdk::cpu
