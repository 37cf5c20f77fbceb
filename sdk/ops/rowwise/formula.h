#pragma once

#include "sdk/ops/formula.h"
#include "sdk/ops/rms_norm/formula.h"

namespace tf::sdk::formula {

// An empty `bias`, `gain` or `factor` leaves its step out.
inline Values rowwise(Values x, View bias, View gain, double epsilon, bool with_silu, View factor) {
  for (size_t i = 0; i < bias.size(); ++i) x[i] += bias[i];
  if (!gain.empty()) x = rms_norm(x, gain, epsilon);
  for (size_t i = 0; with_silu && i < x.size(); ++i) x[i] = silu(x[i]);
  for (size_t i = 0; i < factor.size(); ++i) x[i] *= factor[i];
  return x;
}

}  // namespace tf::sdk::formula
