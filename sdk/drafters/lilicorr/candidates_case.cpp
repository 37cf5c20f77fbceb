#include <algorithm>
#include <numeric>
#include <utility>

#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/drafters/lilicorr/candidates.h"
#include "sdk/drafters/lilicorr/lane_cases.h"

namespace tf::sdk::contract {
namespace {

using formula::Values;
using formula::View;

constexpr float kLargestLogit = 8;

// The ids of the `count` largest logits, the lower id first in a tie and NaNs last.
std::vector<uint32_t> top_ids(View logits, size_t count) {
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto order = [&](uint32_t id) { return std::pair(-std::fmax(logits[id], -HUGE_VAL), id); };
  std::ranges::partial_sort(ids, ids.begin() + static_cast<ptrdiff_t>(count), {}, order);
  ids.resize(count);
  return ids;
}

// Those of `ids`, the first of which has the largest logit.
Values log_probs_of(View logits, std::span<const uint32_t> ids) {
  const double top = logits[ids.front()];
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - top);
  Values out;
  for (const uint32_t id : ids) out.push_back(logits[id] - top - std::log(total));
  return out;
}

Values raw_features(View log_probs, size_t rank) {
  return {log_probs[rank], std::exp(log_probs[rank]), log_probs[rank] - log_probs[0],
          static_cast<double>(rank) / static_cast<double>(log_probs.size() - 1), rank == 0 ? 1.0 : 0.0};
}

// A LayerNorm, before its gain and bias.
Values standardized(Values x) {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  for (double& value : x) value -= mean;
  const double deviation = std::sqrt(formula::dot(x, x) / count + 1e-5);
  for (double& value : x) value /= deviation;
  return x;
}

// bf16 values tie often. Of the best, two also share a CUDA group, and two a warp.
Table make_logits(Trial& trial, const NodeGrid& grid, const Precision& precision) {
  Table logits = rows_of_lanes(trial, "logits", grid.slots + 1, trial.shape().k, kLargestLogit, true);
  trial.round(logits, Type::kBF16);
  for (uint32_t row = 0; row < logits.rows; ++row) {
    for (const uint32_t id : {5U, 37U, 1029U}) {
      if (id < logits.width) logits[row][id] = kLargestLogit;
    }
  }
  if (trial.shape().n == 1) std::ranges::fill(logits[logits.rows - 1], NAN);
  if (!trial.exact_sums()) return logits;

  // Exponentials cannot cancel. Instead they are 0 or 1, and there is one more 1 than half precision can count.
  std::vector<float> terms(logits.width);
  std::fill_n(terms.begin(), 2049, 1.0F);
  for (size_t i = 0; i < logits.values.size(); ++i) logits.values[i] = terms[i % terms.size()] == 1 ? 0 : -200;
  trial.replay(terms, precision, [](double sum) { return std::log(sum); });
  return logits;
}

// k: the vocabulary; n = 1 makes the last slot's logits all NaN, as a garbage row's may be.
void candidates(Trial& trial) {
  const NodeGrid grid = grid_of(trial);
  const uint32_t count = grid.candidates;
  const uint32_t nodes = trial.shape().rows * grid.nodes();
  // On CUDA a group's chain, its product, and three butterflies. Then a logarithm and two differences.
  const double chain = 4 * std::ceil(trial.shape().k / (128.0 * kSampleGroups));
  const Precision precision{Type::kF32, trial.on_cuda() ? chain + 1 + 15 : trial.shape().k, 4};
  const Table x = make_logits(trial, grid, precision);
  const Table gain = trial.random("gain", 1, kCandidateFeatures, -2, 2);
  const Table bias = trial.random("bias", 1, kCandidateFeatures, -1, 1);

  const Tensor logits = trial.input(x, Layout::kOpenRows);
  const Tensor tokens = trial.output(nodes / count, count, Layout::kInts);
  const Tensor log_probs = trial.output(nodes / count, count);
  const Tensor features = trial.output(nodes, kCandidateFeatures, Layout::kOperand);
  auto* groups = static_cast<GroupSummary*>(trial.scratch(sizeof(GroupSummary) * nodes / count * kSampleGroups, 0xFF));
  run_op(trial, {.rows = nodes},
         TopCandidates{as_rows(logits), grid, trial.input(gain.values), trial.input(bias.values), tokens.as<int32_t>(),
                       log_probs.as<float>(), as_operand(features), groups});

  const auto logits_of = [&](uint32_t slot) { return formula::widen(x[grid.block_row(slot * count)]); };
  check_lanes(trial, tokens, {.name = "tokens", .precision = {Type::kExact}}, [&](uint32_t slot) {
    std::vector<Expected> expected;
    for (const uint32_t id : top_ids(logits_of(slot), count)) expected.push_back({static_cast<double>(id)});
    return expected;
  });
  // The total's relative error is the logarithm's absolute one. Each term has a difference and an exponential. On
  // CUDA those come in two parts, of which the second adds what an exponential of nearly nothing costs.
  const double term_rounds = 2 * kLargestLogit + exp_rounds(2 * kLargestLogit) + (trial.on_cuda() ? exp_rounds(0) : 0);
  const double term_error = trial.exact_sums() ? 0 : gamma(term_rounds);
  check_lanes(trial, log_probs, {.name = "log_probs", .precision = precision}, [&](uint32_t slot) {
    const Values row = logits_of(slot);
    std::vector<Expected> expected;
    for (const double value : log_probs_of(row, top_ids(row, count))) expected.push_back({value, 1, term_error});
    return expected;
  });
  // The features span 0, so none is over sqrt(10) deviations in size. Each is off by 4 roundings and their mean by 10,
  // which reach a result directly and, at most twice over, through the deviation; that has 8 of its own, then come 3.
  const double feature_error = gamma(3 * 14 * std::sqrt(10) + 2 * (8 + 3));
  const Table found = trial.read(log_probs);
  check_lanes(trial, features, {.name = "features", .precision = {features.type()}}, [&](uint32_t node) {
    const Values values = standardized(raw_features(formula::widen(found[node / count]), node % count));
    std::vector<Expected> expected(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      expected[i] = {values[i] * gain[0][i] + bias[0][i], 0, feature_error * std::fabs(gain[0][i])};
    return expected;
  });
}

}  // namespace

void add_candidates_cases(Cases& cases) {
  Case entry{.name = "candidates",
             .body = candidates,
             .kernels = {"survey_candidates", "top_candidates"},
             .served = {{32, 0, 4201, 43}, {1, 0, 131072, 78}, {1, 0, 151936, 28}, {2, 0, 8, 78}, {2, 1, 2100, 78}},
             .small = {{3, 0, 101, 23}, {1, 0, 4201, 28}, {1, 1, 101, 23}},
             .tiles = {.k = {1024, 1, 8}},
             .accum = Type::kF64,
             .invariance = Invariance::kRound,
             .ops = {TopCandidates::kName}};
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
