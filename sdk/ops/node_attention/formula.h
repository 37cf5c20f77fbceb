#pragma once

#include "sdk/ops/ring_attention/formula.h"

namespace tf::sdk::formula {

// One head of one node, which is in `slot`. keys and values: [slots, candidates, dim]; relative: [2 * slots + 1].
inline Values node_attention(View query, View keys, View values, size_t slot, View relative, double same) {
  const size_t slots = relative.size() / 2;
  Values scores = scaled_scores(query, keys);
  for (size_t key = 0; key < scores.size(); ++key) {
    const size_t key_slot = key / (scores.size() / slots);
    scores[key] += relative[slot + slots - key_slot] + (key_slot == slot ? same : 0);
  }
  return weighed(scores, -HUGE_VAL, values);
}

}  // namespace tf::sdk::formula
