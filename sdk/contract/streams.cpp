#include "sdk/contract/streams.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "sdk/base/limits.h"

namespace tf::sdk::contract {
namespace {

constexpr std::array<uint32_t, 8> kRaggedRows = {5, 1, 130, 2, 64, 16, 3, 35};
static_assert(std::reduce(kRaggedRows.begin(), kRaggedRows.end()) * kMaxLanes == kRaggedRows.size() * kMaxPrefillRows);

}  // namespace

std::vector<Window> windows(const Trial& trial, uint32_t stream_rows) {
  std::vector<Window> all;
  uint32_t skipped = trial.first_row();
  for (uint32_t stream = 0, row = 0; row < trial.shape().rows; ++stream) {
    const uint32_t length = stream_rows == kRaggedPrompts ? kRaggedRows[stream % kRaggedRows.size()] : stream_rows;
    const uint32_t earlier = std::min(skipped, length);
    skipped -= earlier;
    const uint32_t rows = std::min(length - earlier, trial.shape().rows - row);
    if (rows > 0) all.push_back({.stream = stream, .earlier = earlier, .first_row = row, .rows = rows});
    row += rows;
  }
  if (all.size() > kMaxLanes) throw std::logic_error("the rows need more lanes than a round has");
  // Backwards, and leaving lane 0 idle where there is room, so that a run's number is not its lane.
  uint32_t lane = std::min<uint32_t>(all.size() + 1, kMaxLanes);
  for (Window& window : all) window.lane = --lane;
  return all;
}

const Window& window_of(const std::vector<Window>& windows, uint32_t row) {
  return *std::ranges::partition_point(windows,
                                       [&](const Window& window) { return window.first_row + window.rows <= row; });
}

uint32_t lane_count(const std::vector<Window>& windows) { return windows.front().lane + 1; }

Steps::Steps(const Trial& trial, const std::vector<Window>& windows, const std::vector<uint32_t>& past, uint32_t width,
             uint32_t planted_width)
    : table(0, width), origins_(lane_count(windows)) {
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    const uint32_t first = window.position - past[i];
    const Table own =
        trial.random("steps " + std::to_string(window.stream), past[i] + window.rows, width, -2, 2, first);
    origins_[window.lane] = table.rows - first;
    table.values.insert(table.values.end(), own.values.begin(), own.values.end());
    table.rows += own.rows;
  }

  Table planted(std::min(trial.shape().rows, 4U), planted_width);
  trial.plant(planted);
  for (uint32_t row = 0; row < planted.rows; ++row) {
    const Window& window = window_of(windows, row);
    const std::span<float> step = at(window, window.position + row - window.first_row);
    for (uint32_t i = 0; i < planted_width; ++i) step[i] += planted[row][i];
  }
}

}  // namespace tf::sdk::contract
