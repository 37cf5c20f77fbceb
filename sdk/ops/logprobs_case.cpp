#include <algorithm>
#include <cfloat>
#include <numeric>

#include "sdk/contract/op.h"
#include "sdk/ops/logprobs.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kBest = TF_MAX_ALTERNATIVES;

// The kinds of row, which take turns.
enum Kind : uint8_t { kTied, kEqual, kFalling, kRising, kUnderflowing, kOverflowing, kKinds };

void shape_row(std::span<float> logits, Kind kind) {
  for (size_t id = 0; id < logits.size(); ++id) {
    float& logit = logits[id];
    const float slope = std::log(static_cast<float>(id + 1));
    if (kind == kTied) logit = static_cast<float>(round_to(Type::kBF16, logit));
    if (kind == kEqual) logit = id % 2 == 0 ? 0.0F : -0.0F;
    if (kind == kFalling) logit = logit / 4 - slope;
    if (kind == kRising) logit = slope;
    if (kind == kUnderflowing && id == logits.size() / 2) logit = 1000;
    if (kind == kOverflowing) logit = id == 1 ? FLT_MAX : -FLT_MAX;  // even the difference
  }
}

// None for a row that is not finite.
std::vector<uint32_t> likeliest(std::span<const float> logits) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return {};
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0U);
  const size_t count = std::min<size_t>(kBest, ids.size());
  std::ranges::partial_sort(ids, ids.begin() + static_cast<std::ptrdiff_t>(count), {},
                            [&](uint32_t id) { return std::pair(-logits[id], id); });
  ids.resize(count);
  return ids;
}

// `chosen`, then the values. A term of the total is the product of two __expf of rounded differences, which add up to
// its distance from the top. A thread's chain, of under one in 16,384 ids or else 4, and three butterflies sum the
// terms. The logarithm has 1 ulp, and the token's own distance is rounded.
std::vector<Expected> expected_values(std::span<const float> logits, int32_t token) {
  std::vector<Expected> expected(1 + kBest, {-INFINITY});
  expected[0] = {NAN};
  const std::vector<uint32_t> ids = likeliest(logits);
  if (ids.empty()) return expected;
  const double top = logits[ids[0]];
  double total = 0;
  double weighed_rounds = 0;
  for (const float logit : logits) {
    const double term = std::exp(logit - top);
    total += term;
    weighed_rounds += term * (top - logit + exp_rounds(top - logit) + exp_rounds(0) + 1);
  }
  const double chain = std::max(std::ceil(static_cast<double>(logits.size()) / 16384), 4.0);
  const double error = gamma(weighed_rounds / total + chain + 15 + 2 * std::log(total));
  const auto logprob = [&](uint32_t id) {
    const double want = logits[id] - top - std::log(total);
    return Expected{std::max<double>(want, -FLT_MAX), 0, error + gamma(1) * (top - logits[id])};
  };
  if (static_cast<uint32_t>(token) < logits.size()) expected[0] = logprob(token);
  std::ranges::transform(ids, expected.begin() + 1, logprob);
  return expected;
}

// n: the vocabulary.
void logprobs(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  Table logits = trial.rows("logits", trial.shape().n, -8, 8);
  std::vector<int32_t> tokens(rows);
  for (uint32_t row = 0; row < rows; ++row) {
    const uint32_t number = trial.first_row() + row;
    shape_row(logits[row], static_cast<Kind>(number % kKinds));
    const uint32_t seeded = random_bits(trial.seed("tokens"), number) % logits.width;
    tokens[row] = number % 7 == 6 ? -1 : static_cast<int32_t>(number % 11 == 7 ? logits.width : seeded);
  }
  trial.plant(logits);

  static_assert(sizeof(tf_row_logprobs) == (1 + 2 * kBest) * sizeof(float));
  const Tensor output = trial.output(rows, 1 + 2 * kBest);
  void* spans = trial.scratch(size_t{rows} * kLogprobSpans * sizeof(SpanSummary), 0xFF);
  run_op(trial, Pass{.rows = rows},
         Logprobs{as_rows(trial.input(logits, Layout::kOpenRows)), trial.input(tokens), output.as<tf_row_logprobs>(),
                  static_cast<SpanSummary*>(spans)});

  std::vector<tf_row_logprobs> got(rows);
  trial.rig().copy(got.data(), output.data, rows * sizeof(tf_row_logprobs));
  Table ids(rows, kBest);
  Table values(rows, 1 + kBest);
  for (uint32_t row = 0; row < rows; ++row) {
    std::ranges::copy(got[row].tokens, ids[row].begin());
    values[row][0] = got[row].chosen;
    std::ranges::copy(got[row].values, values[row].begin() + 1);
  }
  const double cost = logits.width / 8.0;  // so little that no output is passed over
  trial.judge(ids, 16.0 * logits.width, [&](uint32_t row) {
    std::vector<float> wanted(kBest, -1);
    std::ranges::copy(likeliest(logits[row]), wanted.begin());
    return std::ranges::equal(wanted, ids[row]) ? "" : "the tokens are not the likeliest, in order";
  });
  trial.check(values, {.name = "values", .cost = cost},
              row_by_row([&](uint32_t row) { return expected_values(logits[row], tokens[row]); }));
}

}  // namespace

void add_logprobs_cases(Cases& cases) {
  cases.add({.name = "logprobs",
             .body = logprobs,
             .kernels = {"survey_spans", "pick_logprobs"},
             .served = {{16, 5001}, {1, 131072}, {256, 131072}, {12, 151937}, {6, 1100000}, {12, 19}, {12, 2433}},
             .small = {{12, 2700}, {8, 19}, {2, 131075}},
             .tiles = {.n = {128}},
             .invariance = Invariance::kRound,
             .nan_rule = "a row with any non-finite logit has a NaN `chosen`, and no tokens",
             .margin = {.reason = "its sums, of exponentials, cannot be given integers; gate 3 bounds them"},
             .ops = {Logprobs::kName}});
}

}  // namespace tf::sdk::contract
