#include <algorithm>

#include "sdk/contract/op.h"
#include "sdk/contract/sums.h"
#include "sdk/ops/combine.h"

namespace tf::sdk::contract {
namespace {

// k: the experts a row has. Variant 0 writes an operand, and variant 1 adds to the residual.
void combine(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().n;
  const uint32_t top_k = trial.shape().k;
  const bool adds = trial.shape().variant == 1;
  Table values = trial.rows("values", top_k * width, -4, 4);
  Table weights = trial.rows("weights", top_k, 0.01F, 1);
  const Table old = adds && !trial.exact_sums() ? trial.rows("old", width, -4, 4) : Table(rows, width);
  const Tensor output = adds ? trial.state(old, Layout::kRows) : trial.output(rows, width, Layout::kOperand);
  const Precision precision{output.type(), top_k + 1.0};
  trial.plant(values);
  if (trial.exact_sums()) {
    weights = Table(rows, top_k, 37);
    for (uint32_t row = 0; row < rows; ++row) {
      const std::vector<float> terms = exact_dot(trial, weights[row], row, precision, 0x1p16F);
      for (uint32_t i = 0; i < values.width; ++i) values[row][i] = terms[i / width];
    }
  }

  // Slots lie by choice and then backwards by row, which is far from the rows' order.
  std::vector<uint32_t> slots(size_t{rows} * top_k);
  Table by_slot(rows * top_k, width);
  for (uint32_t i = 0; i < slots.size(); ++i) {
    slots[i] = i % top_k * rows + (rows - 1 - i / top_k);
    std::copy_n(&values.values[size_t{i} * width], width, by_slot[slots[i]].begin());
  }
  run_op(trial, pass_of(trial),
         Combine{as_rows(trial.input(by_slot, Layout::kRows)), trial.input(slots), trial.input(weights.values), top_k,
                 adds ? Operand{} : as_operand(output), adds ? as_rows(output) : Rows{}});

  trial.check(output, {.precision = precision, .cost = 1.0 * top_k}, [&](uint32_t row, uint32_t column) {
    Expected expected;
    expected.add(old[row][column]);
    for (uint32_t i = 0; i < top_k; ++i) expected.add(double{weights[row][i]} * values[row][i * width + column]);
    return expected;
  });
}

}  // namespace

void add_combine_cases(Cases& cases) {
  cases.add({.name = "combine",
             .body = combine,
             .kernels = {"combine_experts"},
             .served = {{128, 260, 9},
                        {1, 1024, 22},
                        {256, 1024, 22},
                        {kMaxPrefillRows, 128, 22},
                        {5, 2688, 6, 1},
                        {4, 130, 32, 1}},
             .small = {{9, 515, 13}, {4, 130, 22, 1}},
             .tiles = {.n = {512}, .k = {12}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound,
             .ops = {Combine::kName}});
}

}  // namespace tf::sdk::contract
