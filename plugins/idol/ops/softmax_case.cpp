#include <algorithm>
#include <limits>
#include <optional>

#include "plugins/idol/ops/cases.h"
#include "plugins/idol/ops/softmax.h"
#include "sdk/contract/formula.h"

namespace tf::idol {
namespace {

// Of scale * scores. A NaN or +Inf among them makes the whole row NaN.
sdk::formula::Values softmax(sdk::formula::View scores, double scale) {
  double most = -std::numeric_limits<double>::infinity();
  for (const double score : scores) most = std::fmax(most, score);
  sdk::formula::Values weights(scores.size());
  double sum = 0;
  for (size_t i = 0; i < scores.size(); ++i) sum += weights[i] = std::exp(scale * (scores[i] - most));
  for (double& weight : weights) weight /= sum;
  return weights;
}

// Variant 1 has scores so far apart that some weights are dropped.
void cpu_softmax(Trial& trial) {
  constexpr float kCpuScale = 0.25F;
  const float reach = trial.shape().variant == 0 ? 20 : 200;
  Table scores = trial.rows("scores", trial.shape().k, -reach, reach);
  trial.plant(scores);
  const Tensor weights = trial.state(scores);
  trial.run([&] {
    for (uint32_t row = 0; row < scores.rows; ++row) cpu::softmax(weights[row], kCpuScale);
  });

  // For a weight and again for the denominator, an exponent's rounding and the exponential's; then the share's.
  const double most_exponent = std::min(2.0 * reach * kCpuScale, -cpu::kLeastExponent);
  const Precision precision{.depth = 1.0 * scores.width, .ops = 2 * (most_exponent + 2) + 1};
  trial.check(weights, {.precision = precision}, sdk::contract::row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double weight : softmax(sdk::formula::widen(scores[row]), kCpuScale)) {
                  expected.push_back({weight, weight, std::exp(cpu::kLeastExponent)});
                }
                return expected;
              }));
}

constexpr float kScale = 0.0442F;
constexpr float kLargestScore = 200;
// In the sums gate all scores are equal, so the denominator is the row's length. f16 is furthest from this one.
constexpr uint32_t kCountedScores = 8196;

// k: the scores of a row.
void cuda_softmax(Trial& trial, bool split) {
  const uint32_t width = trial.exact_sums() ? kCountedScores : trial.shape().k;
  const uint32_t stride = sdk::divide_up(width, 4) * 4;
  Table scores = trial.rows("scores", width, -kLargestScore, kLargestScore);
  // A thread's chain of fours and the block's tree; the reciprocal.
  const Precision precision{.depth = sdk::divide_up(width, 4 * cuda::kSoftmaxThreads) + 12.0,
                            .ops = split ? 1 + kSplitRounds : 1};
  trial.plant(scores);
  if (trial.exact_sums()) {
    std::ranges::fill(scores.values, 37);
    trial.replay(std::vector(width, 1.0F), {.ops = precision.ops}, [](double sum) { return 1 / sum; });
  }
  Table padded(scores.rows, stride, NAN);
  for (uint32_t row = 0; row < scores.rows; ++row) std::ranges::copy(scores[row], padded[row].begin());

  const Tensor held = split ? trial.input(padded) : trial.state(padded);
  cuda::Softmax op{held.as<float>(), scores.rows, width, stride, kScale};
  std::optional<TermsOutput> out;
  if (split) op.terms = out.emplace(trial, scores.rows, stride).terms();
  run_op(trial, {}, op);

  // An exponent has two roundings, which count by its size. Both the numerator and the denominator have that error.
  const double exponent = 2 * kLargestScore * kScale;
  const double error = trial.exact_sums() ? 0 : gamma(2 * (sdk::contract::exp_rounds(exponent) + 2 * exponent));
  trial.check(split ? out->read(trial) : trial.read(held), {.precision = precision},
              sdk::contract::row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double want : softmax(sdk::formula::widen(scores[row]), kScale)) {
                  expected.push_back({want, want, error * want});
                }
                expected.resize(stride);
                return expected;
              }));
}

void add_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "cpu_softmax",
                          .body = cpu_softmax,
                          .served = {{8, 0, 16384}, {2, 0, 65536, 1}},
                          .small = {{5, 0, 131}, {2, 0, 77, 1}},
                          .accum = Type::kF64});
  Case entry{.name = "softmax_rows",
             .body = [](Trial& trial) { cuda_softmax(trial, false); },
             .kernels = {"softmax_rows"},
             .served = {{8, 0, 16384}, {256, 0, 16384}, {3, 0, 16391}, {16, 0, 65536}, {4096, 0, 4}},
             .small = {{5, 0, 2052}, {2, 0, 7}},
             .tiles = {.k = {4 * cuda::kSoftmaxThreads}},
             .accum = Type::kF32,
             .ops = {cuda::Softmax::kName}};
  cases.add(Where::kCuda, entry);

  entry.name = "softmax_split";
  entry.body = [](Trial& trial) { cuda_softmax(trial, true); };
  entry.kernels = {entry.name};
  entry.margin = {25, "its two terms hold 16 bits, only 5 more than f16"};
  cases.add(Where::kCuda, entry);
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol
