#pragma once

#include "sdk/ops/formula.h"

namespace tf::radio::formula {

using sdk::formula::Values;
using sdk::formula::View;

struct Moments {
  double mean = 0;
  double deviation = 0;  // the root of the biased variance plus epsilon
};

inline Moments moments(View x, double epsilon) {
  const auto count = static_cast<double>(x.size());
  double sum = 0;
  for (const double value : x) sum += value;
  double squares = 0;
  for (const double value : x) squares += (value - sum / count) * (value - sum / count);
  return {sum / count, std::sqrt(squares / count + epsilon)};
}

inline Values layer_norm(View x, View gain, View bias, double epsilon) {
  const auto [mean, deviation] = moments(x, epsilon);
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = (x[i] - mean) / deviation * gain[i] + bias[i];
  return out;
}

}  // namespace tf::radio::formula
