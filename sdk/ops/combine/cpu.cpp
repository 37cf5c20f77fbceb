#include "sdk/ops/combine/cpu.h"

#include <algorithm>

namespace tf::sdk::cpu {

void combine(Rows outputs, std::span<const uint32_t> places, std::span<const float> weights, std::span<float> out) {
  std::fill(out.begin(), out.end(), 0.0F);
  for (size_t slot = 0; slot < places.size(); ++slot) {
    const std::span<const float> output = outputs[places[slot]];
    for (size_t i = 0; i < out.size(); ++i) out[i] += weights[slot] * output[i];
  }
}

}  // namespace tf::sdk::cpu
