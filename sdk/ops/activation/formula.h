#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

inline Values relu2(View x) {
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i] < 0 ? 0 : x[i] * x[i];
  return out;
}

inline Values silu_gate(View x, View gate) {
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i] * silu(gate[i]);
  return out;
}

}  // namespace tf::sdk::formula
