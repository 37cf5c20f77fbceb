#include <algorithm>

#include "sdk/contract/op.h"
#include "sdk/ops/ring.h"

namespace tf::sdk::contract {
namespace {

// A shape's variant is a set of these; k is the width, and n a stream's rows or kRaggedPrompts.
constexpr uint32_t kNoOwn = 1;
constexpr uint32_t kShort = 2;  // a ring of 5 rows with no padding

void ring(Trial& trial) {
  const Shape& shape = trial.shape();
  const bool with_own = (shape.variant & kNoOwn) == 0;
  const bool is_short = (shape.variant & kShort) != 0;
  const uint32_t length = is_short ? 5 : kMaxWindowRows;
  std::vector<Window> runs = windows(trial, shape.n);
  for (Window& window : runs) window.position = shape.n > kMaxWindowRows ? 100 : 29 * window.stream;
  const auto slot = [&](const Window& window, uint32_t position) { return window.lane * length + position % length; };
  Table x = trial.rows("x", shape.k, -4, 4);
  trial.plant(x);
  const Table before = trial.random("ring", lane_count(runs) * length, shape.k, -4, 4);

  const Tensor saved = trial.state(before, is_short ? Layout::kDense : Layout::kOpenRows);
  const Ring<float> ring{saved.as<float>(), length, shape.k, saved.stride()};
  const Tensor output = trial.output(shape.rows, shape.k, Layout::kRows);
  const Rows input = as_rows(trial.input(x, Layout::kOpenRows));
  const Pass pass = pass_of(trial, Role::kDecode, batch_of(runs));
  trial.run([&] {
    launch_op(trial, pass, PreviousRows{ring, with_own ? input : Rows{}, as_rows(output)});
    launch_op(trial, pass, StoreRing{input, ring});
  });

  trial.check(output, {.name = "previous", .precision = {Type::kExact}}, [&](uint32_t row, uint32_t column) {
    const Window& window = window_of(runs, row);
    if (with_own && row > window.first_row) return Expected{x[row - 1][column]};
    return Expected{window.position == 0 ? 0 : before[slot(window, window.position - 1)][column]};
  });
  Table after = before;
  for (const Window& window : runs) {
    for (uint32_t i = 0; i < window.rows; ++i)
      std::ranges::copy(x[window.first_row + i], after[slot(window, window.position + i)].begin());
  }
  trial.check(saved, {.name = "ring", .precision = {Type::kExact}, .per_row = false},
              [&](uint32_t row, uint32_t column) { return Expected{after[row][column]}; });
}

}  // namespace

void add_ring_cases(Cases& cases) {
  cases.add({.name = "ring",
             .body = ring,
             .kernels = {"store_ring", "previous_rows"},
             .served = {{256, 8, 4096},
                        {kMaxLanes, 1, 300},
                        {kMaxPrefillRows, kRaggedPrompts, 300},
                        {128, 32, 2688},
                        {16, 1, 4096, kNoOwn},
                        {128, 8, 4096, kNoOwn},
                        {2048, 2048, 1024},
                        {128, 8, 1000, kShort}},
             .small = {{10, 4, 131}, {7, 5, 300, kNoOwn}, {70, 70, 37}, {17, 7, 37, kShort}, {141, kRaggedPrompts, 37}},
             .tiles = {.k = {256}},
             .ops = {StoreRing::kName, PreviousRows::kName}});
}

}  // namespace tf::sdk::contract
