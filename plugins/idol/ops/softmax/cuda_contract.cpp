#include "plugins/idol/ops/cuda_contract.h"

#include <algorithm>
#include <optional>

#include "plugins/idol/ops/softmax/cuda.h"
#include "plugins/idol/ops/softmax/formula.h"

namespace tf::idol::cuda {
namespace {

constexpr float kScale = 0.0442F;
constexpr float kLargestScore = 200;
// In the sums gate all scores are equal, so the denominator is the row's length. f16 is furthest from this one.
constexpr uint32_t kCountedScores = 8196;

// k: the scores of a row.
void softmax(Trial& trial, bool split, bool planted) {
  const uint32_t width = trial.exact_sums() ? kCountedScores : trial.shape().k;
  const uint32_t stride = divide_up(width, 4) * 4;
  Table scores = trial.rows("scores", width, -kLargestScore, kLargestScore);
  // A thread's chain of fours and the block's tree; the reciprocal.
  const Precision precision{.depth = divide_up(width, 4 * kSoftmaxThreads) + 12.0, .ops = split ? 1 + kSplitRounds : 1};
  trial.plant(scores);
  if (trial.exact_sums()) {
    std::ranges::fill(scores.values, 37);
    trial.replay(std::vector(width, 1.0F), {.ops = precision.ops}, [](double sum) { return 1 / sum; });
  }
  Table padded(scores.rows, stride, NAN);
  for (uint32_t row = 0; row < scores.rows; ++row) std::ranges::copy(scores[row], padded[row].begin());

  const Tensor held = split ? trial.input(padded) : trial.state(padded);
  Softmax op{held.as<float>(), scores.rows, width, stride, kScale};
  std::optional<TermsOutput> out;
  if (split) op.terms = out.emplace(trial, scores.rows, stride).terms();
  trial.run([&] { planted ? run_planted(queue(trial), op) : run(queue(trial), op); });

  // An exponent has two roundings, which count by its size. Both the numerator and the denominator have that error.
  const double exponent = 2 * kLargestScore * kScale;
  const double error =
      trial.exact_sums() ? 0 : sdk::contract::gamma(2 * (sdk::contract::exp_rounds(exponent) + 2 * exponent));
  trial.check(split ? out->read(trial) : trial.read(held), {.precision = precision},
              sdk::contract::row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double want : formula::softmax(sdk::formula::widen(scores[row]), kScale)) {
                  expected.push_back({want, want, error * want});
                }
                expected.resize(stride);
                return expected;
              }));
}

void add_cases(Cases& cases) {
  Case entry{.name = "softmax_rows",
             .body = [](Trial& trial) { softmax(trial, false, false); },
             .kernels = {"softmax_rows"},
             .served = {{8, 0, 16384}, {256, 0, 16384}, {3, 0, 16391}, {16, 0, 65536}, {4096, 0, 4}},
             .small = {{5, 0, 2052}, {2, 0, 7}},
             .tiles = {.k = {4 * kSoftmaxThreads}},
             .accum = Type::kF32};
  cases.add(Where::kCuda, entry);
  add_control(cases, entry, "f16_denominator", Gate::kSums, [](Trial& trial) { softmax(trial, false, true); });

  entry.name = "softmax_split";
  entry.body = [](Trial& trial) { softmax(trial, true, false); };
  entry.kernels = {entry.name};
  entry.margin = {25, "its two terms hold 16 bits, only 5 more than f16"};
  cases.add(Where::kCuda, entry);
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol::cuda
