#include "positions.h"
#include "sdk/contract/op.h"

namespace {

using namespace tf::sdk::contract;

// Streams have 9 rows each, and stream s starts at position s.
void add_positions(Trial& trial) {
  std::vector<Window> streams = windows(trial, 9);
  for (Window& window : streams) window.position = window.stream + window.earlier;
  Table x = trial.rows("x", trial.shape().n, -4, 4);
  const Table table = trial.random("table", 32, x.width, -1, 1);
  trial.plant(x);

  const Tensor sums = trial.state(x, Layout::kRows);
  run_op(trial, pass_of(trial, tf::sdk::Role::kDecode, batch_of(streams)),
         AddPositions{trial.input(table.values), as_rows(sums)});
  trial.check(sums, {}, [&](uint32_t row, uint32_t column) {
    const Window& window = window_of(streams, row);
    return Expected{double{x[row][column]} + table[window.position + row - window.first_row][column]};
  });
}

const Register kCase([](Cases& cases) {
  cases.add({.name = "add_positions",
             .body = add_positions,
             .kernels = {"add_position_rows"},
             .served = {{.rows = 128, .n = 768}, {.rows = 1, .n = 131}},
             .invariance = Invariance::kRound});
});

}  // namespace
