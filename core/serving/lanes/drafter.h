#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/serving/request.h"

namespace tf::core {

struct Proposal {
  uint32_t lane = 0;
  uint64_t stream = 0;              // never 0; changes whenever the lane starts afresh
  std::span<const int32_t> tokens;  // prompt and reply, through the pending token
  const Sampling* sampling = nullptr;
  uint32_t max_drafts = 0;      // at least 1
  uint32_t fixed_depth = 0;     // LaneRequest::draft_depth
  std::vector<int32_t> drafts;  // out: guesses at what follows `tokens`
};

// The coming round, before any drafts.
struct RoundRoom {
  uint32_t windows = 0;
  uint32_t rows = 0;
  uint32_t spare_rows = 0;  // for all lanes' drafts together
};

// A draft is accepted only where it equals the draw, so a drafter changes speed and nothing else. It is called on the
// model thread.
class Drafter {
 public:
  virtual ~Drafter() = default;
  // Once before a round, for all the lanes that have room for drafts. It may throw only bad_alloc, and the drafts that
  // it has written by then are used.
  virtual void propose(std::span<Proposal> proposals, RoundRoom room) = 0;
  // After every round that shared its pass with no piece.
  virtual void round_took(uint32_t /*windows*/, uint32_t /*rows*/, double /*seconds*/) noexcept {}
};

}  // namespace tf::core
