#pragma once

#include <algorithm>

#include "sdk/contract/formula.h"

namespace tf::radio::formula {

// How one head of one query weighs the values: softmax(query . key / sqrt(width)), over every key.
// `key_at(j)` gives a range of as many numbers as the query has.
template <typename Query, typename KeyAt>
sdk::formula::Values attention_weights(const Query& query, size_t keys, const KeyAt& key_at) {
  sdk::formula::Values weights(keys);
  double top = -INFINITY;
  for (size_t j = 0; j < keys; ++j) {
    const auto key = key_at(j);
    for (size_t i = 0; i < query.size(); ++i) weights[j] += double{query[i]} * key[i];
    weights[j] /= std::sqrt(query.size());
    top = std::max(top, weights[j]);
  }
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - top);
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace tf::radio::formula
