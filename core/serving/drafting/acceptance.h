#pragma once

#include <cstdint>
#include <vector>

namespace tf::core {

// How often a drafter has lately been right for one stream, at each depth. As evidence fades, a depth is taken to be
// as good as the one before it, so a deeper draft gets tried again; the first falls back on `usual`, the drafter's
// rate over all streams.
class Acceptance {
 public:
  Acceptance() = default;
  Acceptance(uint32_t max_depth, double usual);

  void record(uint32_t drafted, uint32_t accepted);
  // Once a round.
  void fade();
  // For each of up to `depth` drafts, the chance that it and all before it are right.
  std::vector<double> chances(uint32_t depth, double usual) const;

 private:
  struct Tally {
    double hits = 0;
    double trials = 0;
  };

  std::vector<Tally> by_depth_;
};

}  // namespace tf::core
