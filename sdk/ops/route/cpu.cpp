#include "sdk/ops/route/cpu.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "sdk/ops/activation/cpu.h"

namespace tf::sdk::cpu {

namespace {

// A NaN ranks first, which keeps the order total and carries the NaN on to the logits.
float ranked(float merit) { return std::isnan(merit) ? std::numeric_limits<float>::infinity() : merit; }

void keep_best(std::vector<uint32_t>& indices, size_t count, const std::vector<float>& merit) {
  count = std::min(count, indices.size());
  std::partial_sort(indices.begin(), indices.begin() + static_cast<std::ptrdiff_t>(count), indices.end(),
                    [&](uint32_t a, uint32_t b) { return merit[a] != merit[b] ? merit[a] > merit[b] : a < b; });
  indices.resize(count);
}

void count_from(size_t first, size_t count, std::vector<uint32_t>& indices) {
  indices.resize(count);
  std::iota(indices.begin(), indices.end(), static_cast<uint32_t>(first));
}

}  // namespace

Router::Router(const Moe& moe)
    : moe_(moe), bias_(moe.router_bias.values()), merit_(bias_.size()), group_merit_(moe.expert_groups) {}

void Router::route(std::span<const float> logits, std::span<uint32_t> experts, std::span<float> weights) {
  for (size_t e = 0; e < logits.size(); ++e) merit_[e] = ranked(sigmoid(logits[e]) + bias_[e]);
  if (moe_.kept_groups < moe_.expert_groups) {
    keep_best_groups();
  } else {
    count_from(0, logits.size(), candidates_);
  }
  keep_best(candidates_, moe_.top_k, merit_);

  float total = 1e-20F;
  for (size_t slot = 0; slot < experts.size(); ++slot) {
    experts[slot] = candidates_[slot];
    weights[slot] = sigmoid(logits[experts[slot]]);
    total += weights[slot];
  }
  for (float& weight : weights) weight = (moe_.normalize_weights ? weight / total : weight) * moe_.routed_scale;
}

void Router::keep_best_groups() {
  const size_t group_size = merit_.size() / moe_.expert_groups;
  for (size_t group = 0; group < group_merit_.size(); ++group) {
    count_from(group * group_size, group_size, candidates_);
    keep_best(candidates_, 2, merit_);
    float sum = 0;
    for (const uint32_t e : candidates_) sum += merit_[e];
    group_merit_[group] = ranked(sum);
  }
  count_from(0, group_merit_.size(), groups_);
  keep_best(groups_, moe_.kept_groups, group_merit_);
  candidates_.clear();
  for (const uint32_t group : groups_) {
    for (size_t e = group * group_size; e < (group + 1) * group_size; ++e) {
      candidates_.push_back(static_cast<uint32_t>(e));
    }
  }
}

}  // namespace tf::sdk::cpu
