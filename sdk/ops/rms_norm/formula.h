#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

inline Values rms_norm(View x, View gain, double epsilon) {
  const double rms = std::sqrt(dot(x, x) / static_cast<double>(x.size()) + epsilon);
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = gain[i] * x[i] / rms;
  return out;
}

}  // namespace tf::sdk::formula
