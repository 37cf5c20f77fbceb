#include "sdk/ops/rms_norm/cpu.h"

#include <cmath>

namespace tf::sdk::cpu {

void rms_norm(std::span<const float> x, std::span<const float> gain, float epsilon, std::span<float> out) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  const auto scale = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(x.size()) + epsilon));
  for (size_t i = 0; i < x.size(); ++i) out[i] = gain[i] * (x[i] * scale);
}

}  // namespace tf::sdk::cpu
