#pragma once

#include <span>

#include "sdk/ops/activation.h"
#include "sdk/ops/delta_net/steps.h"
#include "sdk/ops/rms_norm.h"

namespace tf::sdk {

// output = rms_norm(input) * silu(gate), each head on its own. GatedNorm gates first.
struct DeltaNorm {
  static constexpr const char* kName = "delta_norm";

  Rows input{};
  Rows gate{};
  const float* gain = nullptr;  // [head_dim]
  uint32_t head_dim = 0;
  float epsilon = 0;
  Operand output{};

  void plan(StepBuilder& build) const {
    build.need_kernel(head_dim == kDeltaDim, "a delta net's norm over heads of", head_dim, std::to_string(kDeltaDim));
    if (build.on_cuda()) build.name_kernel("delta net's norm", "delta_norm_heads");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const DeltaNorm& op) {
  queue.pool.for_each(pass.rows, kExpCost * op.input.width, [&](size_t row) {
    const std::span<float> out = op.output[row];
    for (size_t first = 0; first < out.size(); first += op.head_dim) {
      rms_norm(op.input[row].subspan(first, op.head_dim), op.gain, op.epsilon, out.subspan(first, op.head_dim));
    }
    for (size_t i = 0; i < out.size(); ++i) out[i] *= silu(op.gate[row][i]);
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const DeltaNorm& op);
}

}  // namespace tf::sdk
