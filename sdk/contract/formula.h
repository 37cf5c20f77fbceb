// What the ops' formulas share. A formula is a plain float64 loop over one row: the definition that every kernel of
// its op is checked against.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

namespace tf::sdk::formula {

using Values = std::vector<double>;
using View = std::span<const double>;

template <typename Range>
Values widen(const Range& values) {
  return Values(std::begin(values), std::end(values));
}

inline double dot(View a, View b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double silu(double x) { return x * sigmoid(x); }
inline double softplus(double x) { return std::fmax(x, 0) + std::log1p(std::exp(-std::fabs(x))); }

inline Values rms_norm(View x, View gain, double epsilon) {
  const double rms = std::sqrt(dot(x, x) / static_cast<double>(x.size()) + epsilon);
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = gain[i] * x[i] / rms;
  return out;
}

}  // namespace tf::sdk::formula
