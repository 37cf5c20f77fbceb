#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// x: [heads, head_dim]; frequencies: [head_dim / 2], radians per position. Value i turns with i + head_dim / 2.
inline Values rope(View x, View frequencies, uint32_t position) {
  const size_t half = frequencies.size();
  Values out(x.size());
  for (size_t head = 0; head < x.size(); head += 2 * half) {
    for (size_t i = 0; i < half; ++i) {
      const double angle = position * frequencies[i];
      out[head + i] = x[head + i] * std::cos(angle) - x[head + half + i] * std::sin(angle);
      out[head + half + i] = x[head + i] * std::sin(angle) + x[head + half + i] * std::cos(angle);
    }
  }
  return out;
}

}  // namespace tf::sdk::formula
