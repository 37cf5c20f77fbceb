#pragma once

#include "sdk/ops/formula.h"
#include "sdk/ops/rms_norm/formula.h"
#include "sdk/ops/rope/formula.h"

namespace tf::sdk::formula {

// x: [heads, gain.size()].
inline Values placed_heads(View x, View gain, double epsilon, View frequencies, uint32_t position) {
  Values normed;
  for (size_t first = 0; first < x.size(); first += gain.size()) {
    const Values head = rms_norm(x.subspan(first, gain.size()), gain, epsilon);
    normed.insert(normed.end(), head.begin(), head.end());
  }
  return rope(normed, frequencies, position);
}

}  // namespace tf::sdk::formula
