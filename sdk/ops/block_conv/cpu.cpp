#include "sdk/ops/block_conv/cpu.h"

namespace tf::sdk::cpu {

void block_conv(Rows x, size_t block_rows, std::span<const float> base, Rows deltas, Rows out) {
  const size_t groups = deltas.width / 2;
  const size_t group_width = x.width / groups;
  for (size_t row = 0; row < x.count; ++row) {
    for (size_t i = 0; i < x.width; ++i) {
      const size_t group = i / group_width;
      out[row][i] = (base[i] + deltas[row][group]) * x[row][i];
      if (row % block_rows != 0) out[row][i] += (base[x.width + i] + deltas[row][groups + group]) * x[row - 1][i];
    }
  }
}

}  // namespace tf::sdk::cpu
