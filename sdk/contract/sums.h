// Helpers for a body's part in the sums gate.
#pragma once

#include <span>
#include <vector>

#include "sdk/contract/trial.h"

namespace tf::sdk::contract {

// The largest power of two that divides every value; infinite if all are zero.
double common_unit(std::span<const float> values);

// Trial::cancelling, with its dot product replayed.
inline std::vector<float> exact_dot(Trial& trial, std::span<const float> weights, uint32_t index,
                                    const Precision& precision, float largest = 255) {
  std::vector<float> values = trial.cancelling(weights, index, largest);
  std::vector<float> terms(values.size());
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = weights[i] * values[i];
  trial.replay(terms, precision);
  return values;
}

}  // namespace tf::sdk::contract
