#pragma once

#include <cmath>

#include "sdk/ops/activation.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// The small steps between GEMMs, each optional: scale * activate(rms_norm(input + bias)) * factor.
struct Rowwise {
  static constexpr const char* kName = "rowwise";

  Rows input{};                          // absent: zeros, as wide as the output
  const uint32_t* input_rows = nullptr;  // [rows], constant: row r reads the input's row input_rows[r]
  const float* bias = nullptr;           // [bias_rows, width], taken in turn
  uint32_t bias_rows = 1;
  const float* gain = nullptr;  // [width]: the norm's
  float epsilon = 0;
  Activation activation = Activation::kNone;
  Rows factor{};
  float scale = 1;
  bool accumulate = false;  // adds the result to `output`; `operand` still gets the result alone
  // Either or both. Without `input_rows`, `output` may be `input`.
  Rows output{};
  Operand operand{};
  uint32_t first_column = 0;  // of the operand, whose padding is cleared with its last columns

  TF_HOST_DEVICE uint32_t width() const {
    if (input) return input.width;
    return output ? output.width : operand.width - first_column;
  }

  // Null for zeros.
  TF_HOST_DEVICE const float* input_of(uint32_t row) const {
    return input ? input.row(input_rows != nullptr ? input_rows[row] : row) : nullptr;
  }
  TF_HOST_DEVICE const float* bias_of(uint32_t row) const {
    return bias != nullptr ? bias + size_t{row % bias_rows} * width() : nullptr;
  }

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel("rowwise", "map_rows");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const Rowwise& op) {
  const uint32_t width = op.width();
  queue.pool.for_each(pass.rows, (op.activation == Activation::kNone ? 8 : kExpCost) * width, [&](size_t row) {
    const auto biased = [values = op.input_of(row), biases = op.bias_of(row)](uint32_t column) {
      return (values != nullptr ? values[column] : 0) + (biases != nullptr ? biases[column] : 0);
    };
    double squares = 0;
    for (uint32_t i = 0; op.gain != nullptr && i < width; ++i) squares += double{biased(i)} * biased(i);
    const auto inverse_rms = static_cast<float>(1 / std::sqrt(squares / width + op.epsilon));
    for (uint32_t i = 0; i < width; ++i) {
      float value = activate(op.activation, op.gain != nullptr ? biased(i) * inverse_rms * op.gain[i] : biased(i));
      if (op.factor) value *= op.factor[row][i];
      value *= op.scale;
      if (op.output) op.output[row][i] = op.accumulate ? op.output[row][i] + value : value;
      if (op.operand) op.operand[row][op.first_column + i] = value;
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const Rowwise& op);
}

}  // namespace tf::sdk
