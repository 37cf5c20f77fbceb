#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// How well a candidate, by its `in` factor, follows the choice before it, by its `out` factor.
inline double walk_score(View from, View to, double scale, double least_length) {
  const auto length = [&](View factor) { return std::fmax(std::sqrt(dot(factor, factor)), least_length); };
  return scale * dot(from, to) / (length(from) * length(to));
}

// A slot takes the first candidate for which this is largest. `noise` is that of the token's keyed draw.
inline double walk_merit(double score, double temperature, double noise) { return score + temperature * noise / 2; }

}  // namespace tf::sdk::formula
