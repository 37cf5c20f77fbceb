#pragma once

#include <cmath>
#include <span>

#include "sdk/program/op.h"

namespace tf::sdk {

// output = gain * input / sqrt(mean(input^2) + epsilon), row by row.
struct RmsNorm {
  static constexpr const char* kName = "rms_norm";

  Rows input;
  const float* gain = nullptr;  // [width], padded with zeros
  float epsilon = 0;
  Operand output;
};

namespace cpu {

// `out` may be `x`.
inline void rms_norm(std::span<const float> x, const float* gain, float epsilon, std::span<float> out) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  const auto scale = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(x.size()) + epsilon));
  for (size_t i = 0; i < x.size(); ++i) out[i] = gain[i] * (x[i] * scale);
}

inline void run(const Queue& queue, const Pass& pass, const RmsNorm& op) {
  queue.pool.for_each(pass.rows, size_t{8} * op.input.width,
                      [&](size_t row) { rms_norm(op.input[row], op.gain, op.epsilon, op.output[row]); });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const RmsNorm& op);
}

}  // namespace tf::sdk
