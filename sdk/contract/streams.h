// Whose rows a trial's are, for kernels that know of lanes and positions.
#pragma once

#include <cstdint>
#include <span>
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
// Pieces of many prompts, of such lengths that the largest prefill has every lane. The first holds the planted rows.
inline constexpr uint32_t kRaggedPrompts = 0;

// Deals the endless sequence of rows out to streams, `stream_rows` to each, and gives those that the trial holds.
std::vector<Window> windows(const Trial& trial, uint32_t stream_rows);
const Window& window_of(const std::vector<Window>& windows, uint32_t row);
// Enough for the windows' lanes.
uint32_t lane_count(const std::vector<Window>& windows);

// The inputs of a recurrence, [steps, width]: for each window in turn, `past` steps and then its own rows. A step's
// values follow from its stream and position. Trial::plant reaches the rows, in their first `planted_width` columns.
class Steps {
 public:
  Steps(const Trial& trial, const std::vector<Window>& windows, const std::vector<uint32_t>& past, uint32_t width,
        uint32_t planted_width);

  std::span<float> at(const Window& window, uint32_t position) { return table[index(window, position)]; }
  std::span<const float> at(const Window& window, uint32_t position) const { return table[index(window, position)]; }
  uint32_t index(const Window& window, uint32_t position) const { return origins_[window.lane] + position; }

  Table table;

 private:
  std::vector<uint32_t> origins_;  // by lane: where position 0 would be, wrapping
};

}  // namespace tf::sdk::contract
