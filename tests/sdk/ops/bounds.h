// Comparing an fp32 kernel with its formula. Bounds are first-order sums of rounding errors, in units of kRound; a call
// into the maths library counts as two.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <span>

#include "sdk/contract/formula.h"

namespace tf::sdk::test {

inline constexpr double kRound = 0x1p-24;

inline formula::Values magnitudes(formula::Values values) {
  for (double& value : values) value = std::fabs(value);
  return values;
}

// |found - expected| <= rounds * kRound * |scale|, value by value.
inline testing::AssertionResult within(std::span<const float> found, formula::View expected, double rounds,
                                       formula::View scale) {
  if (found.size() != expected.size() || found.empty()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < found.size(); ++i) {
    const double bound = rounds * kRound * std::fabs(scale[i]);
    if (std::fabs(found[i] - expected[i]) <= bound) continue;
    return testing::AssertionFailure() << "value " << i << " is " << found[i] << ", not within " << bound << " of "
                                       << expected[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace tf::sdk::test
