#pragma once

#include <utility>

#include "sdk/contract/formula.h"

namespace tf::sdk::formula {

// Where in a head the values of RoPE's pair i are.
inline std::pair<size_t, size_t> rope_pair(size_t i, size_t pairs, bool interleaved) {
  return interleaved ? std::pair{2 * i, 2 * i + 1} : std::pair{i, i + pairs};
}

// One head. frequencies: radians per position, one for each pair that turns.
inline Values rope(View head, View frequencies, uint32_t position, bool interleaved = false) {
  Values out = widen(head);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    const auto [a, b] = rope_pair(i, frequencies.size(), interleaved);
    const double angle = position * frequencies[i];
    out[a] = head[a] * std::cos(angle) - head[b] * std::sin(angle);
    out[b] = head[a] * std::sin(angle) + head[b] * std::cos(angle);
  }
  return out;
}

// The rows of values, [scores.size(), dim], weighed by the softmax of the scores and a sink that has no row.
inline Values weighed(View scores, double sink, View values) {
  const size_t dim = values.size() / scores.size();
  double top = sink;
  for (const double score : scores) top = std::fmax(top, score);
  double total = std::exp(sink - top);
  for (const double score : scores) total += std::exp(score - top);
  Values out(dim);
  for (size_t key = 0; key < scores.size(); ++key) {
    const double weight = std::exp(scores[key] - top) / total;
    for (size_t i = 0; i < dim; ++i) out[i] += weight * values[key * dim + i];
  }
  return out;
}

// One head. keys: [length, query.size()].
inline Values scaled_scores(View query, View keys) {
  Values scores(keys.size() / query.size());
  for (size_t key = 0; key < scores.size(); ++key) {
    scores[key] =
        dot(query, keys.subspan(key * query.size(), query.size())) / std::sqrt(static_cast<double>(query.size()));
  }
  return scores;
}

// One head, over all the keys and values that its row may see.
inline Values attention(View query, View keys, View values, double sink = -HUGE_VAL) {
  return weighed(scaled_scores(query, keys), sink, values);
}

}  // namespace tf::sdk::formula
