#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/serving/drafting/cost_line.h"
#include "core/serving/lanes/drafter.h"

namespace tf::core {

// What rounds and proposals cost with some number of windows.
struct Costs {
  CostLine round;     // by rows per window beyond the first
  CostLine proposal;  // by depth beyond the first

  double round_seconds(const RoundRoom& room, size_t drafts) const {
    return round.at(static_cast<double>(room.rows + drafts) / room.windows - 1);
  }
};

// The drafts that one lane could have.
struct Offer {
  bool from_plugin = false;
  std::vector<double> chances;  // that each draft, and all before it, will be accepted
};

struct Depths {
  std::vector<uint32_t> by_offer;
  double tokens_per_second = 0;  // expected
};

// The depths that give the most tokens a second, within the round's rows. All are 0 unless drafting clearly pays.
Depths choose_depths(std::span<const Offer> offers, const RoundRoom& room, const Costs& costs);

}  // namespace tf::core
