#include "sdk/contract/streams.h"

#include <algorithm>

#include "sdk/base/limits.h"

namespace tf::sdk::contract {

std::vector<Window> windows(const Trial& trial, uint32_t stream_rows) {
  std::vector<Window> all;
  for (uint32_t row = 0; row < trial.shape().rows; row += all.back().rows) {
    const uint32_t earlier = (trial.first_row() + row) % stream_rows;
    all.push_back({.stream = (trial.first_row() + row) / stream_rows,
                   .earlier = earlier,
                   .first_row = row,
                   .rows = std::min(stream_rows - earlier, trial.shape().rows - row)});
  }
  if (all.size() > kMaxLanes) throw std::logic_error("the rows need more lanes than a round has");
  // Backwards, and leaving lane 0 idle where there is room, so that a run's number is not its lane.
  uint32_t lane = std::min<uint32_t>(all.size() + 1, kMaxLanes);
  for (Window& window : all) window.lane = --lane;
  return all;
}

const Window& window_of(const std::vector<Window>& windows, uint32_t row) {
  return *std::ranges::find_if(windows, [&](const Window& window) { return row < window.first_row + window.rows; });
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
