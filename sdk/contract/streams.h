// Whose rows a trial's are, for kernels that know of lanes and positions.
#pragma once

#include <cstdint>
#include <vector>

#include "sdk/contract/trial.h"

namespace tf::sdk::contract {

// Rows that a stream has in a round, or a prompt in a piece.
struct Window {
  uint32_t stream = 0;
  uint32_t lane = 0;     // changes with the trial, where the stream does not
  uint32_t earlier = 0;  // the stream's rows that lie before the trial's first
  uint32_t first_row = 0;
  uint32_t rows = 0;
  // These two are the case's to set.
  uint32_t position = 0;
  uint32_t replay_rows = 0;
};

inline constexpr uint32_t kOnePrompt = UINT32_MAX;

// Deals the endless sequence of rows out to streams, `stream_rows` to each, and gives those that the trial holds.
std::vector<Window> windows(const Trial& trial, uint32_t stream_rows);
const Window& window_of(const std::vector<Window>& windows, uint32_t row);
// Enough for the windows' lanes.
uint32_t lane_count(const std::vector<Window>& windows);

}  // namespace tf::sdk::contract
