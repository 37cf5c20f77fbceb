#include "sdk/contract/op.h"

#include <algorithm>

namespace tf::sdk::contract {

Batch batch_of(const std::vector<Window>& windows) {
  Batch batch{};
  uint32_t steps = 0;
  for (const Window& window : windows) {
    if (windows.size() > 1) {
      if (window.first_row + window.rows > kMaxPrefillRows) throw std::logic_error("the pass has too many rows");
      std::fill_n(batch.run_of_row + window.first_row, window.rows, batch.run_count);
    }
    BatchRun& run = batch.runs[batch.run_count++];
    run.lane = window.lane;
    run.position = window.position;
    run.first_row = window.first_row;
    run.rows = window.rows;
    run.replay_rows = window.replay_rows;
    run.first_step = steps;
    steps += window.replay_rows + window.rows;
    batch.rows += window.rows;
  }
  return batch;
}

Pass pass_of(Trial& trial, Role role, const Batch& batch) {
  Pass pass;
  pass.role = role;
  pass.rows = batch.rows;
  pass.runs = batch.run_count;
  pass.batch = trial.input(std::vector{batch});
  return pass;
}

Pass pass_of(Trial& trial, Role role) { return pass_of(trial, role, batch_of(windows(trial, kOnePrompt))); }

}  // namespace tf::sdk::contract
