#include "sdk/ops/gated_norm/cpu.h"

#include "sdk/ops/activation/cpu.h"
#include "sdk/ops/rms_norm/cpu.h"

namespace tf::sdk::cpu {

void gated_norm(std::span<float> y, std::span<const float> gate, std::span<const float> gain, size_t groups,
                float epsilon) {
  silu_gate(y, gate);
  const size_t width = y.size() / groups;
  for (size_t start = 0; start < y.size(); start += width) {
    rms_norm(y.subspan(start, width), gain.subspan(start, width), epsilon, y.subspan(start, width));
  }
}

}  // namespace tf::sdk::cpu
