#include "sdk/contract/controls.h"

#include <algorithm>

#include "sdk/contract/sums.h"
#include "sdk/contract/trial.h"

namespace tf::sdk::contract {
namespace {

void planted_product(Trial& trial, Flaw flaw) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t n = flaw == Flaw::kWritesInput ? 1 : trial.shape().n;
  const uint32_t k = trial.shape().k;
  const Precision precision{Type::kF32, k + 1.0};
  Table x = trial.rows("x", k, -1, 1);
  Table weights = trial.random("weights", n, k, -1, 1);
  if (flaw == Flaw::kWritesInput) weights[0].back() = 0;
  trial.plant(x);
  if (trial.exact_sums()) {
    std::ranges::fill(weights.values, 37);
    for (uint32_t row = 0; row < rows; ++row) {
      std::ranges::copy(exact_dot(trial, weights[0], row, precision), x[row].begin());
    }
  }

  const Tensor y = trial.output(rows, n);
  PlantedProduct product{flaw, rows, n, k, trial.input(x.values), trial.input(weights.values), y.as<float>(), 0};
  trial.run([&] {
    product.first_arrival += k / 3;
#ifdef TF_WITH_CUDA
    if (trial.on_cuda()) return launch_planted(trial, product);
#endif
    for (uint32_t output = 0; output < rows * n; ++output) product.compute(output);
  });

  trial.check(y, {.precision = precision}, [&](uint32_t row, uint32_t column) {
    const bool largest = flaw == Flaw::kSwallowsNan;
    Expected expected{largest ? -INFINITY : 0};
    for (uint32_t i = 0; i < k; ++i) {
      const double term = x[row][i] * round_to(Type::kBF16, weights[column][i]);
      expected.want = largest && !std::isnan(term) ? std::max(expected.want, term) : expected.want + term;
      expected.mag += std::fabs(term);
    }
    return expected;
  });
}

}  // namespace

Case planted_case(Flaw flaw) {
  return {.name = "planted",
          .body = [flaw](Trial& trial) { planted_product(trial, flaw); },
          .served = {{16, 5, 256}, {4, 3, 100}},
          .tiles = {.k = {kPlantedTile}},
          .accum = Type::kF32,
          .invariance = Invariance::kRound};
}

void add_controls(Cases& cases) {
  const auto add = [&](const char* name, Flaw flaw, Gate gate) {
    Case entry = planted_case(flaw);
    entry.name = std::string("planted.") + name;
    entry.planted = gate;
    cases.add(entry);
  };
  add("fmax_swallows_nan", Flaw::kSwallowsNan, Gate::kNonFinite);
  add("atomic_adds", Flaw::kAtomicAdds, Gate::kRepeat);
  add("writes_its_input", Flaw::kWritesInput, Gate::kRepeat);
  add("overruns_its_output", Flaw::kOverruns, Gate::kShapes);
  add("drops_last_of_partial_tile", Flaw::kDropsLast, Gate::kShapes);
  add("skips_a_rounding_point", Flaw::kSkipsRounding, Gate::kShapes);
  add("half_precision_sums", Flaw::kHalfSums, Gate::kSums);
  add("k_split_follows_rows", Flaw::kSplitsByRows, Gate::kRows);
}

}  // namespace tf::sdk::contract
