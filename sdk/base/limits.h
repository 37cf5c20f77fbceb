#pragma once

#include <algorithm>
#include <cstdint>

namespace tf::sdk {

// What the SDK's kernels and structs are sized for.
inline constexpr uint32_t kMaxLanes = 256;
inline constexpr uint32_t kMaxRoundRows = 256;
inline constexpr uint32_t kMaxWindowRows = 32;
inline constexpr uint32_t kMaxPrefillRows = 8192;
inline constexpr uint32_t kMaxRoundSteps = 4 * kMaxRoundRows;  // its rows, and those that it replays
inline constexpr uint32_t kMaxDraftDepth = 7;
inline constexpr uint32_t kPageTokens = 64;
inline constexpr uint32_t kPrefillChunk = 16;  // see Builder::chunk_prefills

// The most steps of a pass that has room for so many rows. The engine splits one that would have more.
constexpr uint32_t max_steps(uint32_t rows) { return std::max(rows + kMaxLanes, kMaxRoundSteps); }

// A plugin's own limits, none above those. The host is told them, and the plan's memory follows them.
struct Limits {
  uint32_t lanes = kMaxLanes;
  uint32_t round_rows = kMaxRoundRows;    // of all the windows of a round
  uint32_t window_rows = kMaxWindowRows;  // of one lane: its pending token and its drafts
  uint32_t prefill_rows = 0;              // of all the prompt pieces of a pass; 0 leaves it to the target
};

}  // namespace tf::sdk
