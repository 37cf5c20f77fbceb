#include "core/serving/drafting/acceptance.h"

#include <algorithm>

namespace tf::core {
namespace {

constexpr double kMemory = 0.93;
// So that one early miss does not stop a good drafter.
constexpr double kHeadStart = 2;

}  // namespace

Acceptance::Acceptance(uint32_t max_depth, double usual) : by_depth_(max_depth) {
  if (max_depth > 0) by_depth_.front() = {kHeadStart * usual, kHeadStart};
}

// Drafts behind a wrong one say nothing.
void Acceptance::record(uint32_t drafted, uint32_t accepted) {
  for (uint32_t depth = 0; depth < std::min(drafted, accepted + 1); ++depth) {
    by_depth_[depth].trials += 1;
    if (depth < accepted) by_depth_[depth].hits += 1;
  }
}

void Acceptance::fade() {
  for (Tally& tally : by_depth_) tally = {kMemory * tally.hits, kMemory * tally.trials};
}

std::vector<double> Acceptance::chances(uint32_t depth, double usual) const {
  std::vector<double> chances;
  double rate = usual;
  double chance = 1;
  for (size_t i = 0; i < std::min<size_t>(depth, by_depth_.size()); ++i) {
    rate = (by_depth_[i].hits + rate) / (by_depth_[i].trials + 1);
    chance *= rate;
    chances.push_back(chance);
  }
  return chances;
}

}  // namespace tf::core
