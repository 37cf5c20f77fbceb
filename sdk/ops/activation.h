#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

enum class Activation : uint8_t { kNone, kSilu, kGeluTanh, kReluSquared };

// x * sigmoid(z). On CUDA it takes the fast exponential and division.
TF_HOST_DEVICE inline float times_sigmoid(float x, float z) {
#ifdef __CUDA_ARCH__
  return __fdividef(x, 1 + __expf(-z));
#else
  return x * (1 / (1 + std::exp(-z)));
#endif
}

// Every kind keeps 0, and so a row's padding, and lets a NaN through.
TF_HOST_DEVICE inline float activate(Activation kind, float x) {
  if (kind == Activation::kSilu) return times_sigmoid(x, x);
  // GELU's (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where u is negative.
  if (kind == Activation::kGeluTanh) return times_sigmoid(x, x * (1.5957691216F + 0.0713548163F * x * x));
  if (kind == Activation::kReluSquared) return x < 0 ? 0 : x * x;
  return x;
}

// output = activate(kind, input) * factor * sigmoid(row_gate). On CUDA `input` and `factor` must be padded with zeros.
struct Activate {
  static constexpr const char* kName = "activation";

  Activation kind{};
  Rows input{};
  Rows factor{};    // optional: a gated MLP's `up`
  Rows row_gate{};  // optional, [rows, 1]: a gated shared expert's
  Operand output{};
  uint32_t slots = 1;  // the tensors' rows for each of the pass's: top_k for routed experts

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel(factor ? "gated activation" : "activation", "activate_rows");
  }
};

namespace cpu {

inline float sigmoid(float x) { return times_sigmoid(1, x); }
inline float silu(float x) { return times_sigmoid(x, x); }

// Activation::kReluSquared, in place.
inline void relu2(std::span<float> x) {
  for (float& value : x) {
    // A mask, since no predictor can guess the sign. It keeps NaN, and turns -Inf into 0.
    const auto kept = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & -static_cast<uint32_t>(!(value < 0)));
    value = kept * kept;
  }
}

inline void run(const Queue& queue, const Pass& pass, const Activate& op) {
  const bool squares = op.kind == Activation::kReluSquared;
  queue.pool.for_each(size_t{pass.rows} * op.slots, (squares ? 1 : kExpCost) * op.input.width, [&](size_t row) {
    const std::span<float> out = op.output[row];
    std::ranges::copy(op.input[row], out.begin());
    if (squares) {
      relu2(out);
    } else {
      for (float& value : out) value = activate(op.kind, value);
    }
    const std::span<const float> factor = op.factor[row];
    for (size_t i = 0; i < factor.size(); ++i) out[i] *= factor[i];
    if (!op.row_gate) return;
    const float gate = sigmoid(op.row_gate[row][0]);
    for (float& value : out) value *= gate;
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const Activate& op);
}

}  // namespace tf::sdk
