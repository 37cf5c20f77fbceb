#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// One row. `before` is the row before it, and empty for a block's first. base: [2 taps, width]; deltas: [2 taps,
// groups].
inline Values block_conv(View x, View before, View base, View deltas) {
  const size_t groups = deltas.size() / 2;
  const auto tap = [&](size_t age, size_t i) {
    return base[age * x.size() + i] + deltas[age * groups + i / (x.size() / groups)];
  };
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = tap(0, i) * x[i] + (before.empty() ? 0 : tap(1, i) * before[i]);
  return out;
}

}  // namespace tf::sdk::formula
