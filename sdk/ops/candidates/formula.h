#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// The ids of the `count` largest logits, the lower id first in a tie and NaNs last.
inline std::vector<uint32_t> top_ids(View logits, size_t count) {
  std::vector<uint32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto order = [&](uint32_t id) { return std::pair(-std::fmax(logits[id], -HUGE_VAL), id); };
  std::ranges::partial_sort(ids, ids.begin() + static_cast<ptrdiff_t>(count), {}, order);
  ids.resize(count);
  return ids;
}

// Those of `ids`, the first of which has the largest logit.
inline Values log_probs(View logits, std::span<const uint32_t> ids) {
  const double top = logits[ids.front()];
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - top);
  Values out;
  for (const uint32_t id : ids) out.push_back(logits[id] - top - std::log(total));
  return out;
}

inline Values raw_features(View log_probs, size_t rank) {
  return {log_probs[rank], std::exp(log_probs[rank]), log_probs[rank] - log_probs[0],
          static_cast<double>(rank) / static_cast<double>(log_probs.size() - 1), rank == 0 ? 1.0 : 0.0};
}

// A LayerNorm, before its gain and bias.
inline Values standardized(Values x) {
  const auto count = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
  for (double& value : x) value -= mean;
  const double deviation = std::sqrt(dot(x, x) / count + 1e-5);
  for (double& value : x) value /= deviation;
  return x;
}

}  // namespace tf::sdk::formula
