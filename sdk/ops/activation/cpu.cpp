#include "sdk/ops/activation/cpu.h"

namespace tf::sdk::cpu {

void relu2(std::span<float> x) {
  for (float& value : x) {
    // Twice the ReLU, without a branch on a sign that no predictor can guess.
    const float doubled = value + std::fabs(value);
    value = 0.25F * doubled * doubled;
  }
}

void silu_gate(std::span<float> x, std::span<const float> gate) {
  for (size_t i = 0; i < x.size(); ++i) x[i] *= silu(gate[i]);
}

}  // namespace tf::sdk::cpu
