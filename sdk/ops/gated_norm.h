#pragma once

#include <span>

#include "sdk/ops/activation.h"
#include "sdk/ops/rms_norm.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// output = rms_norm(input * silu(gate)), each of `groups` equal runs of columns on its own.
struct GatedNorm {
  static constexpr const char* kName = "gated_norm";

  Rows input{};
  Rows gate{};                  // its first input.width columns
  const float* gain = nullptr;  // [width]
  uint32_t groups = 0;
  float epsilon = 0;
  Operand output{};

  void plan(StepBuilder& build) const {
    const uint32_t group_width = input.width / groups;
    build.need_kernel(group_width % 4 == 0, "a gated norm with groups of width", group_width, "multiples of 4");
    if (build.on_cuda()) build.name_kernel("gated norm", "gated_norm_groups");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const GatedNorm& op) {
  const size_t group_width = op.input.width / op.groups;
  queue.pool.for_each(pass.rows, kExpCost * op.input.width, [&](size_t row) {
    const std::span<float> out = op.output[row];
    for (size_t i = 0; i < out.size(); ++i) out[i] = op.input[row][i] * silu(op.gate[row][i]);
    for (size_t first = 0; first < out.size(); first += group_width) {
      const std::span<float> group = out.subspan(first, group_width);
      rms_norm(group, op.gain + first, op.epsilon, group);
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const GatedNorm& op);
}

}  // namespace tf::sdk
