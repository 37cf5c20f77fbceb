#pragma once

#include <cmath>
#include <span>

#include "sdk/ops/formula.h"

namespace tf::idol::formula {

struct GroupMoments {
  double mean = 0;
  double variance = 0;  // biased
};

// Over all pixels of x [pixels, channels], and one group's consecutive channels.
inline GroupMoments group_moments(std::span<const float> x, size_t channels, size_t groups, size_t group) {
  const size_t width = channels / groups;
  const size_t count = x.size() / groups;
  const auto value = [&](size_t i) -> double { return x[i / width * channels + group * width + i % width]; };
  GroupMoments moments;
  for (size_t i = 0; i < count; ++i) moments.mean += value(i);
  moments.mean /= static_cast<double>(count);
  for (size_t i = 0; i < count; ++i) moments.variance += (value(i) - moments.mean) * (value(i) - moments.mean);
  moments.variance /= static_cast<double>(count);
  return moments;
}

inline double group_norm(double x, GroupMoments moments, double epsilon, double gain, double bias, bool with_silu) {
  const double normed = (x - moments.mean) / std::sqrt(moments.variance + epsilon) * gain + bias;
  return with_silu ? sdk::formula::silu(normed) : normed;
}

}  // namespace tf::idol::formula
