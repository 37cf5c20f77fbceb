// With many lanes, writing their recurrent state costs more than replaying a few rows, which gives the same bits. So a
// window of one row may leave its lane's stored state behind, for a later window to catch up.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sdk/engine/run.h"

namespace tf::sdk {

class DeferredStores {
 public:
  static constexpr uint32_t kFewestLanes = 4;
  static constexpr uint32_t kMostRows = 3;  // that a lane's state is left behind by

  explicit DeferredStores(bool allowed) : allowed_(allowed) {}

  // Adds to each window's replay what its lane's state was left behind by. If the round then has no room for its
  // steps, as when many lanes come back from wide windows, it returns runs of no rows that must replay them first.
  std::vector<Run> catch_up(std::span<Run> windows) const {
    size_t steps = 0;
    for (Run& run : windows) {
      run.replay_rows += lanes_[run.lane].rows;
      steps += run.replay_rows + run.tokens.size();
    }
    std::vector<Run> first;
    if (steps <= kMaxRoundSteps) return first;
    for (Run& run : windows) {
      if (run.replay_rows > 0) first.push_back({run.lane, run.position, std::exchange(run.replay_rows, 0), {}, {}});
    }
    return first;
  }

  // Chooses the windows of a round that defer.
  void choose(Batch& round) {
    for (BatchRun& run : std::span(round.runs, round.run_count)) {
      run.defers = allowed_ && round.run_count >= kFewestLanes && run.rows == 1 && run.replay_rows < kMostRows;
      lanes_[run.lane] = {run.position + 1, run.defers ? run.replay_rows + 1 : 0};
    }
  }

  bool lags(uint32_t lane) const { return lanes_[lane].rows > 0; }
  void forget(uint32_t lane) { lanes_[lane] = {}; }

  // Runs of no rows, whose replay brings every lane's state up to date.
  std::vector<Run> take_all() {
    std::vector<Run> runs;
    for (uint32_t lane = 0; lane < kMaxLanes; ++lane) {
      const Lag lag = std::exchange(lanes_[lane], {});
      if (lag.rows > 0) runs.push_back({lane, lag.position, lag.rows, {}, {}});
    }
    return runs;
  }

 private:
  // The state lacks the last `rows` before `position`.
  struct Lag {
    uint32_t position = 0;
    uint32_t rows = 0;
  };

  bool allowed_;
  std::array<Lag, kMaxLanes> lanes_{};
};

}  // namespace tf::sdk
