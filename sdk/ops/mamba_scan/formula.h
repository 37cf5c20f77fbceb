#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

struct Scan {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t groups = 0;
  size_t state_size = 0;
  Values dt_bias;  // [heads]
  Values a_log;    // [heads]
  Values skip;     // [heads]
};

// One step of Mamba-2's recurrence. The time step is not clamped.
// conv: the convolution's output, x [heads, head_dim], then B and C, each [groups, state_size]; dt: [heads], raw.
// state: [heads, head_dim, state_size], zero at the start; it is moved on. Returns [heads, head_dim].
inline Values mamba_scan(const Scan& scan, View conv, View dt, Values& state) {
  const size_t inner = scan.heads * scan.head_dim;
  Values y(inner);
  for (size_t head = 0; head < scan.heads; ++head) {
    const size_t group = head / (scan.heads / scan.groups);
    const View b = conv.subspan(inner + group * scan.state_size, scan.state_size);
    const View c = conv.subspan(inner + (scan.groups + group) * scan.state_size, scan.state_size);
    const double step = softplus(dt[head] + scan.dt_bias[head]);
    const double decay = std::exp(-std::exp(scan.a_log[head]) * step);
    for (size_t channel = head * scan.head_dim; channel < (head + 1) * scan.head_dim; ++channel) {
      const std::span<double> s = std::span(state).subspan(channel * scan.state_size, scan.state_size);
      for (size_t n = 0; n < s.size(); ++n) s[n] = decay * s[n] + step * conv[channel] * b[n];
      y[channel] = dot(s, c) + scan.skip[head] * conv[channel];
    }
  }
  return y;
}

}  // namespace tf::sdk::formula
