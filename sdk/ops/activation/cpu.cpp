#include "sdk/ops/activation/cpu.h"

#include <bit>
#include <cstdint>

namespace tf::sdk::cpu {

void relu2(std::span<float> x) {
  for (float& value : x) {
    // A mask, since no predictor can guess the sign. It keeps NaN, and turns -Inf into 0.
    const auto kept = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & -static_cast<uint32_t>(!(value < 0)));
    value = kept * kept;
  }
}

void silu_gate(std::span<float> x, std::span<const float> gate) {
  for (size_t i = 0; i < x.size(); ++i) x[i] *= silu(gate[i]);
}

}  // namespace tf::sdk::cpu
