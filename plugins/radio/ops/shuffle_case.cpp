#include <algorithm>

#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/shuffle.h"
#include "sdk/contract/formula.h"
#include "sdk/contract/norms.h"

namespace tf::radio {
namespace {

using sdk::formula::widen;

// Lays shuffled rows back out as lines of patches, by the definition and not by the kernel's index.
Table unshuffled(const Table& rows, uint32_t grid_width) {
  const uint32_t across = grid_width / 2;
  const uint32_t width = rows.width / 4;
  Table patches((rows.rows + across - 1) / across * 2 * grid_width, width, NAN);
  for (uint32_t patch = 0; patch < patches.rows; ++patch) {
    const uint32_t y = patch / grid_width;
    const uint32_t x = patch % grid_width;
    const uint32_t row = y / 2 * across + x / 2;
    if (row < rows.rows)
      std::ranges::copy(rows[row].subspan((y % 2 * 2 + x % 2) * width, width), patches[patch].begin());
  }
  return patches;
}

// The variant is the grid's width. Every other row has values small enough for epsilon to matter.
void shuffle(Trial& trial) {
  const auto [rows, n, width, grid_width] = trial.shape();
  // A square, a tree of 8, a thread's chain and two butterflies. Then the mean and epsilon (halved by the root),
  // rsqrtf's 2 ulp and two products.
  const Precision precision{.out = Type::kBF16, .depth = 1 + 3 + std::ceil(width / 1024.0) + 10, .ops = 1 + 4 + 2};
  Table x = trial.rows("x", width, -4, 4);
  for (size_t i = 0; i < x.values.size(); ++i) x.values[i] *= i / width % 2 == 0 ? 1 : 0.001F;
  Table gain = trial.random("gain", 1, width, -2, 2);
  trial.plant(x);
  if (trial.exact_sums()) make_squares_exact(trial, x, width, precision);
  trial.round(x, Type::kBF16);

  Table patches = unshuffled(x, grid_width);
  const Tensor out = trial.output(rows, width, Layout::kBf16);
  const cuda::Shuffle op{bf16_input(trial, patches),
                         bf16_input(trial, gain),
                         kNormEpsilon,
                         out.as<uint16_t>(),
                         rows,
                         width / 4,
                         grid_width};
  run_op(trial, {}, op);
  trial.check(out, {.precision = precision}, row_by_row([&](uint32_t row) {
                return normed(sdk::formula::rms_norm(widen(x[row]), widen(gain[0]), kNormEpsilon));
              }));
}

void add_shuffle_cases(Cases& cases) {
  cases.add(Where::kCuda, {.name = "shuffle",
                           .body = shuffle,
                           .kernels = {"shuffle_and_norm"},
                           .served = {{252, 0, 5120, 42}, {3328, 0, 5120, 128}, {256, 0, 5120, 2}},
                           .small = {{9, 0, 1056, 6}},
                           .tiles = {.k = {1024, 32, 32}},
                           .accum = Type::kF32,
                           .margin = norm_margin(),
                           .ops = {cuda::Shuffle::kName}});
}

const Register kCases(add_shuffle_cases);

}  // namespace
}  // namespace tf::radio
