#include <algorithm>
#include <array>

#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/position.h"

namespace tf::radio {
namespace {

constexpr uint32_t kPrefixRows = 10;

struct PositionTap {
  uint32_t row;  // of the table
  double weight;
};

// A patch's position is the sum of these. The coordinates are float by definition; the rest is exact.
std::array<PositionTap, 4> position_taps(uint32_t table_side, bool align_corners, uint32_t grid_width,
                                         uint32_t grid_height, uint32_t patch) {
  const uint32_t side = std::max(grid_width, grid_height);
  const Blend x = blend_at(table_side, side, patch % grid_width, align_corners);
  const Blend y = blend_at(table_side, side, patch / grid_width, align_corners);
  const double right = x.share;
  const double down = y.share;
  return {{{y.low * table_side + x.low, (1 - down) * (1 - right)},
           {y.low * table_side + x.high, (1 - down) * right},
           {y.high * table_side + x.low, down * (1 - right)},
           {y.high * table_side + x.high, down * right}}};
}

// rows: the grid's height; variant: its width; k: the table's side.
void cuda_position(Trial& trial, bool align_corners) {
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
  run_op(trial, {}, op);

  // For each axis, 1 - share, a product and a sum.
  trial.check(out, {.precision = {.out = Type::kBF16}, .cost = 16}, [&](uint32_t row, uint32_t column) {
    if (row < kPrefixRows) return Expected{prefix[row][column]};
    Expected sum;
    for (const auto& tap : position_taps(shape.k, align_corners, shape.variant, shape.rows, row - kPrefixRows)) {
      sum.add(tap.weight * table[tap.row][column]);
    }
    sum.extra = gamma(2 * 3, Type::kF32) * sum.mag;
    return sum;
  });
}

// rows: the patches of a grid that is 7 wide; n: the width; k: the table's side; variant: align_corners.
void cpu_position(Trial& trial) {
  constexpr uint32_t kAcross = 7;
  const Shape shape = trial.shape();
  const uint32_t down = (shape.rows + kAcross - 1) / kAcross;
  const bool aligned = shape.variant != 0;
  const Table table = trial.random("table", shape.k * shape.k, shape.n, -1, 1);
  Table x = trial.rows("x", shape.n, -2, 2);
  trial.plant(x);
  const sdk::Matrix positions{"", sdk::Format::kF32, table.rows, shape.n, trial.input(table).as<std::byte>()};
  const Tensor rows = trial.state(x);
  const std::span<float> scratch(static_cast<float*>(trial.scratch(shape.n * sizeof(float))), shape.n);
  const auto blend = [&](uint32_t index) { return blend_at(shape.k, std::max(kAcross, down), index, aligned); };
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) {
      cpu::add_position(positions, shape.k, blend(row / kAcross), blend(row % kAcross), scratch, rows[row]);
    }
  });
  trial.check(rows, {}, [&](uint32_t row, uint32_t column) {
    Expected sum;
    sum.add(x[row][column]);
    for (const auto& tap : position_taps(shape.k, aligned, kAcross, down, row)) {
      sum.add(tap.weight * table[tap.row][column]);
    }
    sum.extra = gamma(3 + 1 + 4) * sum.mag;  // a weight, a product and the sums
    return sum;
  });
}

void add_position_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "position",
                          .body = cpu_position,
                          .served = {{280, 64, 128}, {1400, 64, 128}, {896, 64, 128}, {280, 64, 128, 1}},
                          .small = {{21, 13, 4}, {77, 13, 16, 1}}});
  for (const bool align_corners : {false, true}) {
    cases.add(Where::kCuda, {.name = align_corners ? "position.align_corners" : "position",
                             .body = [=](Trial& trial) { cuda_position(trial, align_corners); },
                             .kernels = {"place_positions"},
                             .served = {{24, 1280, 32, 42}, {104, 1280, 128, 128}, {314, 1288, 128, 8}, {1, 8, 4, 1}},
                             .small = {{5, 1288, 4, 9}, {3, 8, 16, 2}},
                             .ops = {cuda::PlacePositions::kName}});
  }
}

const Register kCases(add_position_cases);

}  // namespace
}  // namespace tf::radio
