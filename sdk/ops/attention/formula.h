#pragma once

#include <algorithm>

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// query: [heads, head_dim]; keys and values: [length, kv_heads, head_dim], all that the row may see, itself included.
inline Values attention(View query, View keys, View values, size_t kv_heads, size_t head_dim) {
  const size_t heads = query.size() / head_dim;
  const size_t length = keys.size() / (kv_heads * head_dim);
  Values out(query.size());
  Values scores(length);
  for (size_t head = 0; head < heads; ++head) {
    const auto at = [&](size_t token) { return (token * kv_heads + head / (heads / kv_heads)) * head_dim; };
    for (size_t token = 0; token < length; ++token) {
      scores[token] = dot(query.subspan(head * head_dim, head_dim), keys.subspan(at(token), head_dim)) /
                      std::sqrt(static_cast<double>(head_dim));
    }
    const double top = *std::max_element(scores.begin(), scores.end());
    double total = 0;
    for (double& score : scores) {
      score = std::exp(score - top);
      total += score;
    }
    for (size_t token = 0; token < length; ++token) {
      for (size_t i = 0; i < head_dim; ++i) out[head * head_dim + i] += scores[token] / total * values[at(token) + i];
    }
  }
  return out;
}

}  // namespace tf::sdk::formula
