#pragma once

#include <cstdint>
#include <vector>

#include "plugins/radio/ops/resize/taps.h"

namespace tf::radio::formula {

// A resized sample is the sum of weights[i] x source[first + i]. The taps are float by definition; the rest is exact.
struct AxisWeights {
  uint32_t first = 0;
  std::vector<double> weights;
};

inline AxisWeights axis_weights(Filter filter, uint32_t from, uint32_t to, uint32_t index) {
  const Taps taps(filter, from, to, index);
  AxisWeights axis{taps.first(), {}};
  double total = 0;
  for (uint32_t j = taps.first(); j < taps.end(); ++j) total += axis.weights.emplace_back(taps.weight(j));
  for (double& weight : axis.weights) weight /= total;
  return axis;
}

inline double normalize_sample(double sample, double mean, double deviation) {
  return (sample / 255 - mean) / deviation;
}

}  // namespace tf::radio::formula
