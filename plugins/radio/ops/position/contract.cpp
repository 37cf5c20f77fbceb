#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/position/cuda.h"
#include "plugins/radio/ops/position/formula.h"

namespace tf::radio {
namespace {

constexpr uint32_t kPrefixRows = 10;

// rows: the grid's height; variant: its width; k: the table's side.
void position(Trial& trial, bool align_corners) {
  const Shape& shape = trial.shape();
  Table prefix = trial.random("prefix", kPrefixRows, shape.n, -1, 1);
  Table table = trial.random("table", shape.k * shape.k, shape.n, -1, 1);
  trial.plant(prefix);
  trial.plant(table);
  const Tensor out = trial.output(kPrefixRows + shape.rows * shape.variant, shape.n, Layout::kBf16);
  const cuda::PlacePositions op{.prefix = bf16_input(trial, prefix),
                                .prefix_rows = kPrefixRows,
                                .table = bf16_input(trial, table),
                                .table_side = shape.k,
                                .align_corners = align_corners,
                                .grid_width = shape.variant,
                                .grid_height = shape.rows,
                                .out = out.as<uint16_t>(),
                                .width = shape.n};
  trial.run([&] { run(queue(trial), op); });

  // For each axis, 1 - share, a product and a sum.
  trial.check(out, {.precision = {.out = Type::kBF16}, .cost = 16}, [&](uint32_t row, uint32_t column) {
    if (row < kPrefixRows) return Expected{prefix[row][column]};
    Expected sum;
    for (const auto& tap :
         formula::position_taps(shape.k, align_corners, shape.variant, shape.rows, row - kPrefixRows)) {
      sum.add(tap.weight * table[tap.row][column]);
    }
    sum.extra = gamma(2 * 3, Type::kF32) * sum.mag;
    return sum;
  });
}

void add_position_cases(Cases& cases) {
  for (const bool align_corners : {false, true}) {
    cases.add(Where::kCuda, {.name = align_corners ? "position.align_corners" : "position",
                             .body = [=](Trial& trial) { position(trial, align_corners); },
                             .kernels = {"place_positions"},
                             .served = {{24, 1280, 32, 42}, {104, 1280, 128, 128}, {314, 1288, 128, 8}, {1, 8, 4, 1}},
                             .small = {{5, 1288, 4, 9}, {3, 8, 16, 2}}});
  }
}

const Register kCases(add_position_cases);

}  // namespace
}  // namespace tf::radio
