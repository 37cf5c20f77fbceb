#include "plugins/radio/ops/glue/cpu.h"

#include <cmath>
#include <numbers>

namespace tf::radio::cpu {

void add_bias(std::span<float> x, std::span<const float> bias) {
  for (size_t i = 0; i < bias.size(); ++i) x[i] += bias[i];
}

void erf_gelu(std::span<float> x) {
  for (float& value : x) value = 0.5F * value * (1 + std::erf(value * (std::numbers::sqrt2_v<float> / 2)));
}

void add_branch(std::span<const float> x, std::span<const float> scale, std::span<float> residual) {
  for (size_t i = 0; i < x.size(); ++i) residual[i] += scale.empty() ? x[i] : scale[i] * x[i];
}

}  // namespace tf::radio::cpu
