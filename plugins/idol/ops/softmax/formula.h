#pragma once

#include <cmath>
#include <limits>

#include "sdk/ops/formula.h"

namespace tf::idol::formula {

// Of scale * scores. A NaN or +Inf among them makes the whole row NaN.
inline sdk::formula::Values softmax(sdk::formula::View scores, double scale) {
  double most = -std::numeric_limits<double>::infinity();
  for (const double score : scores) most = std::fmax(most, score);
  sdk::formula::Values weights(scores.size());
  double sum = 0;
  for (size_t i = 0; i < scores.size(); ++i) sum += weights[i] = std::exp(scale * (scores[i] - most));
  for (double& weight : weights) weight /= sum;
  return weights;
}

}  // namespace tf::idol::formula
