#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// outputs: [top_k, width], the chosen experts'; weights: [top_k]. Returns [width].
inline Values combine(View outputs, View weights) {
  Values out(outputs.size() / weights.size());
  for (size_t slot = 0; slot < weights.size(); ++slot) {
    for (size_t i = 0; i < out.size(); ++i) out[i] += weights[slot] * outputs[slot * out.size() + i];
  }
  return out;
}

}  // namespace tf::sdk::formula
