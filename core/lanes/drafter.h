#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/lanes/request.h"

namespace tf::core {

struct Proposal {
  uint32_t lane = 0;
  std::span<const int32_t> tokens;  // prompt and reply, through the pending token
  const Sampling* sampling = nullptr;
  uint32_t max_drafts = 0;      // at least 1
  std::vector<int32_t> drafts;  // out: guesses at what follows `tokens`
};

// A draft is accepted only where it equals the draw, so a drafter changes speed and nothing else.
class Drafter {
 public:
  virtual ~Drafter() = default;
  // On the model thread, once before a round, for all the lanes that have room for drafts.
  virtual void propose(std::span<Proposal> proposals) noexcept = 0;
};

}  // namespace tf::core
