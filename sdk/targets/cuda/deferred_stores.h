// With many lanes, writing the Mamba states costs more than replaying a few rows, which gives the same bits. So a
// window of one row may leave its lane's stored state behind, for a later window to catch up.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "sdk/cuda/batch.h"
#include "sdk/engine/target.h"

namespace tf::sdk::cuda {

class DeferredStores {
 public:
  static constexpr uint32_t kFewestLanes = 4;
  static constexpr uint32_t kMostRows = 3;  // that a lane's state is left behind by

  // A plugin's own block may count on Run::replay_rows as it is described.
  explicit DeferredStores(const Model& model)
      : allowed_(std::ranges::none_of(
            model.blocks, [](const Block& block) { return std::holds_alternative<Custom>(block.mixer); })) {}

  // Adds what each window of a round must catch up, and chooses those that defer.
  void apply(Batch& round) {
    uint32_t steps = 0;
    for (BatchRun& run : std::span(round.runs, round.run_count)) {
      run.replay_rows += lanes_[run.lane].rows;
      run.first_step = std::exchange(steps, steps + run.replay_rows + run.rows);
      run.defers = allowed_ && round.run_count >= kFewestLanes && run.rows == 1 && run.replay_rows < kMostRows;
      lanes_[run.lane] = {run.position + 1, run.defers ? run.replay_rows + 1 : 0};
      count_ += run.defers ? 1 : 0;
    }
  }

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

  uint64_t count() const { return count_; }

 private:
  // The state lacks the last `rows` before `position`.
  struct Lag {
    uint32_t position = 0;
    uint32_t rows = 0;
  };

  bool allowed_;
  std::array<Lag, kMaxLanes> lanes_{};
  uint64_t count_ = 0;
};

}  // namespace tf::sdk::cuda
