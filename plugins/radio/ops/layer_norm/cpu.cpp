#include "plugins/radio/ops/layer_norm/cpu.h"

#include <cmath>
#include <numeric>

namespace tf::radio::cpu {

void layer_norm(std::span<const float> x, std::span<const float> gain, std::span<const float> bias, float epsilon,
                std::span<float> out) {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  double squares = 0;
  for (const double value : x) squares += (value - mean) * (value - mean);
  const double scale = 1 / std::sqrt(squares / count + epsilon);
  for (size_t i = 0; i < x.size(); ++i) out[i] = static_cast<float>(gain[i] * ((x[i] - mean) * scale) + bias[i]);
}

}  // namespace tf::radio::cpu
