#include "sdk/targets/cpu/drafter.h"

#include <algorithm>

namespace tf::sdk::cpu {

Trail::Trail(const Setting& setting, size_t width)
    : width_(width), memory_(setting.lane_buffers.take(setting.config.lanes * lane_bytes(width))) {}

std::span<float> Trail::at(uint32_t lane, uint32_t position) const {
  return {memory_.as<float>() + (lane * kMaxWindowRows + position % kMaxWindowRows) * width_, width_};
}

void Trail::remember(std::span<const Run> runs, Rows rows) const {
  for_each_row(runs, [&](const Run& run, uint32_t position, size_t row) {
    std::ranges::copy(rows[row], at(run.lane, position).begin());
  });
}

void Trail::list_state(const Prefix& prefix, Regions& regions) const {
  regions.add(at(prefix.lane, prefix.position - 1).data(), width_);
}

}  // namespace tf::sdk::cpu
