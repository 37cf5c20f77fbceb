#include <algorithm>

#include "sdk/contract/cuda.h"
#include "sdk/contract/trial.h"
#include "sdk/engine/limits.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/trail/cuda.h"
#endif

namespace tf::sdk::contract {

#ifdef TF_WITH_CUDA
namespace {

// k: the width; n: a stream's rows; variant 1 recalls without the batch's own rows.
void trail(Trial& trial) {
  const Shape& shape = trial.shape();
  const bool with_own = shape.variant == 0;
  std::vector<Window> runs = windows(trial, shape.n);
  for (Window& window : runs) window.position = shape.n > kMaxWindowRows ? 100 : 29 * window.stream;
  const auto slot = [](const Window& window, uint32_t position) {
    return window.lane * kMaxWindowRows + position % kMaxWindowRows;
  };
  Table x = trial.rows("x", shape.k, -4, 4);
  trial.plant(x);
  const Table before = trial.random("trail", lane_count(runs) * kMaxWindowRows, shape.k, -4, 4);

  const Tensor saved = trial.state(before, Layout::kOpenRows);
  const Tensor output = trial.output(shape.rows, shape.k, Layout::kRows);
  const cuda::Rows input = as_rows(trial.input(x, Layout::kOpenRows));
  const cuda::Pass pass = pass_of(trial, cuda::Role::kDecode, batch_of(runs));
  trial.run([&] {
    run(queue(trial), pass, cuda::Recall{{as_rows(saved)}, with_own ? input : cuda::Rows{}, as_rows(output)});
    run(queue(trial), pass, cuda::Remember{input, {as_rows(saved)}});
  });

  trial.check(output, {.name = "recalled", .precision = {Type::kExact}}, [&](uint32_t row, uint32_t column) {
    const Window& window = window_of(runs, row);
    if (with_own && row > window.first_row) return Expected{x[row - 1][column]};
    return Expected{window.position == 0 ? 0 : before[slot(window, window.position - 1)][column]};
  });
  Table after = before;
  for (const Window& window : runs) {
    for (uint32_t i = 0; i < window.rows; ++i)
      std::ranges::copy(x[window.first_row + i], after[slot(window, window.position + i)].begin());
  }
  trial.check(saved, {.name = "trail", .precision = {Type::kExact}, .per_row = false},
              [&](uint32_t row, uint32_t column) { return Expected{after[row][column]}; });
}

}  // namespace
#endif

// The CPU target needs no such kernel.
void add_trail_cases([[maybe_unused]] Cases& cases) {
#ifdef TF_WITH_CUDA
  cases.add(Where::kCuda,
            {.name = "trail",
             .body = trail,
             .kernels = {"remember_rows", "recall_rows"},
             .served = {{128, 8, 4096}, {128, 32, 2688}, {16, 1, 4096, 1}, {128, 8, 4096, 1}, {2048, 2048, 1024}},
             .small = {{10, 4, 131}, {7, 5, 300, 1}, {70, 70, 37}},
             .tiles = {.k = {256}}});
#endif
}

}  // namespace tf::sdk::contract
