#include "sdk/ops/route/route.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

void Route::plan(StepBuilder& build) {
  const uint32_t experts = logits.width;
  if (expert_groups == 0 || experts % expert_groups != 0 || top_k == 0 ||
      top_k > experts / expert_groups * std::min(kept_groups, expert_groups)) {
    throw Error(TF_UNSUPPORTED, "routing needs equal groups of experts, of which the kept ones hold at least top_k");
  }
  build.need_at_most("routing over an expert count of", experts, kMaxExperts);
  build.need_at_most("routing with experts per token", top_k, kMaxTopK);
  build.need_at_most("routing with a group count of", expert_groups, kMaxExpertGroups);
  const size_t count = size_t{build.max_rows} * top_k;
  chosen = build.scratch.take<int32_t>(count);
  weights = build.scratch.take<float>(count);
  slots = build.scratch.take<uint32_t>(count);
  groups = {build.scratch.take<ExpertTask>(count), build.scratch.take<uint32_t>(count), experts, top_k};
  if (!build.on_cuda()) return;
  build.name_kernel("routing", "route_rows and group_slots, or route_by_blocks");
  choosers = build.scratch.take<RowSet>(size_t{divide_up(build.max_rows, kSetRows)} * kMaxExperts);
  blocks_done = build.lasting.take<uint32_t>(1);
}

namespace cpu {
namespace {

// A NaN ranks first, which keeps the order total and carries the NaN on to the logits.
float ranked(float merit) { return std::isnan(merit) ? std::numeric_limits<float>::infinity() : merit; }

void score(Scoring scoring, std::span<const float> logits, std::span<float> scores) {
  if (scoring == Scoring::kSigmoid) {
    std::ranges::transform(logits, scores.begin(), [](float logit) { return 1 / (1 + std::exp(-logit)); });
    return;
  }
  const float peak = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [&](float logit) { return std::exp(logit - peak); });
  const auto total = static_cast<float>(std::accumulate(scores.begin(), scores.end(), 0.0));
  for (float& value : scores) value /= total;
}

// The `count` best, best first.
std::vector<uint32_t> best_of(std::span<const float> merit, size_t count) {
  std::vector<uint32_t> order(merit.size());
  std::iota(order.begin(), order.end(), 0U);
  count = std::min(count, order.size());
  std::partial_sort(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(count), order.end(),
                    [&](uint32_t a, uint32_t b) { return merit[a] != merit[b] ? merit[a] > merit[b] : a < b; });
  order.resize(count);
  return order;
}

void keep_best_groups(const Route& op, std::span<float> merit) {
  const size_t size = merit.size() / op.expert_groups;
  std::vector<float> group_merit(op.expert_groups);
  for (size_t group = 0; group < group_merit.size(); ++group) {
    const std::span<float> members = merit.subspan(group * size, size);
    for (const uint32_t member : best_of(members, 2)) group_merit[group] = ranked(group_merit[group] + members[member]);
  }
  const std::vector<uint32_t> order = best_of(group_merit, op.expert_groups);
  for (const uint32_t group : std::span(order).subspan(op.kept_groups)) {
    std::ranges::fill(merit.subspan(group * size, size), -std::numeric_limits<float>::infinity());
  }
}

// A counting sort. Returns how many experts have rows.
uint32_t group_by_expert(const Pass& pass, const Route& op) {
  const uint32_t slots = pass.rows * op.top_k;
  std::vector<uint32_t> cursor(op.groups.experts);
  for (uint32_t i = 0; i < slots; ++i) ++cursor[op.chosen[i]];
  std::fill_n(op.groups.tasks, op.groups.most_tasks(pass.rows, pass.role), ExpertTask{});
  uint32_t tasks = 0;
  for (uint32_t expert = 0, first = 0; expert < cursor.size(); ++expert) {
    if (cursor[expert] != 0) op.groups.tasks[tasks++] = {expert, first, cursor[expert]};
    first += std::exchange(cursor[expert], first);
  }
  for (uint32_t i = 0; i < slots; ++i) {
    op.slots[i] = cursor[op.chosen[i]]++;
    op.groups.row_of_slot[op.slots[i]] = i / op.top_k;
  }
  return tasks;
}

}  // namespace

void run(const Queue& /*queue*/, const Pass& pass, const Route& op) {
  std::vector<float> scores(op.logits.width);
  std::vector<float> merit(scores.size());
  for (size_t row = 0; row < pass.rows; ++row) {
    score(op.scoring, op.logits[row], scores);
    for (size_t e = 0; e < scores.size(); ++e) merit[e] = ranked(scores[e] + op.bias[e]);
    if (op.kept_groups < op.expert_groups) keep_best_groups(op, merit);
    const std::vector<uint32_t> experts = best_of(merit, op.top_k);
    float total = 1e-20F;
    for (const uint32_t e : experts) total += scores[e];
    for (size_t rank = 0; rank < op.top_k; ++rank) {
      op.chosen[row * op.top_k + rank] = static_cast<int32_t>(experts[rank]);
      op.weights[row * op.top_k + rank] = scores[experts[rank]] / (op.normalize ? total : 1) * op.scale;
    }
  }
  const uint32_t distinct = group_by_expert(pass, op);
  if (op.distinct_experts != nullptr && pass.role == Role::kDecode) *op.distinct_experts += distinct;
}

}  // namespace cpu
}  // namespace tf::sdk
