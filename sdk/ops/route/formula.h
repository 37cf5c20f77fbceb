#pragma once

#include <algorithm>
#include <limits>
#include <numeric>

#include "sdk/model/model.h"
#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

struct Routing {
  std::vector<uint32_t> experts;  // [top_k], best first
  Values weights;                 // [top_k]
};

// The indices of the `count` largest scores, best first. The lower index wins a tie.
inline std::vector<uint32_t> best_of(View scores, size_t count) {
  std::vector<uint32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0U);
  std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) { return scores[a] > scores[b]; });
  order.resize(std::min(count, order.size()));
  return order;
}

// logits: the router's output, and bias: [experts]. Reads only the routing settings of `moe`.
inline Routing route(const Moe& moe, View logits, View bias) {
  Values merit(logits.size());
  for (size_t e = 0; e < logits.size(); ++e) merit[e] = sigmoid(logits[e]) + bias[e];

  // A group is as good as its two best experts, and only the best groups compete.
  const size_t group_size = logits.size() / moe.expert_groups;
  Values group_merit(moe.expert_groups);
  for (size_t group = 0; group < group_merit.size(); ++group) {
    const View members = View(merit).subspan(group * group_size, group_size);
    for (const uint32_t member : best_of(members, 2)) group_merit[group] += members[member];
  }
  Values competing(logits.size(), -std::numeric_limits<double>::infinity());
  for (const uint32_t group : best_of(group_merit, moe.kept_groups)) {
    for (size_t e = group * group_size; e < (group + 1) * group_size; ++e) competing[e] = merit[e];
  }

  Routing routing{best_of(competing, moe.top_k), {}};
  double total = 1e-20;
  for (const uint32_t e : routing.experts) total += sigmoid(logits[e]);
  for (const uint32_t e : routing.experts) {
    routing.weights.push_back(moe.routed_scale * sigmoid(logits[e]) / (moe.normalize_weights ? total : 1));
  }
  return routing;
}

}  // namespace tf::sdk::formula
