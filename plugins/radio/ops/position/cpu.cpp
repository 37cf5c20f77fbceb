#include "plugins/radio/ops/position/cpu.h"

namespace tf::radio::cpu {

void add_position(const sdk::Matrix& table, uint32_t side, Blend down, Blend across, std::span<float> scratch,
                  std::span<float> row) {
  const auto add = [&](uint32_t y, uint32_t x, float weight) {
    sdk::decode_row(table, y * side + x, scratch.data());
    for (size_t i = 0; i < row.size(); ++i) row[i] += weight * scratch[i];
  };
  add(down.low, across.low, (1 - down.share) * (1 - across.share));
  add(down.low, across.high, (1 - down.share) * across.share);
  add(down.high, across.low, down.share * (1 - across.share));
  add(down.high, across.high, down.share * across.share);
}

}  // namespace tf::radio::cpu
