#pragma once

#include "sdk/ops/activation.h"
#include "sdk/ops/linear/linear.h"

namespace tf::sdk {

// A gated MLP's first half, silu(gate * input) * (up * input), for prefills on CUDA. On Hopper it is one kernel, which
// gives the three ops' bits and leaves no fp32 sums in memory. Elsewhere the three run in turn.
struct GatedLinear {
  static constexpr const char* kName = "gated_linear";

  // All as they were planned.
  Linear gate{};
  Linear up{};
  Activate activate{};

  bool can_fuse() const {
    return gate.weights.format == up.weights.format && cuda::has_hopper_gemm(up.weights.format) &&
           activate.kind == Activation::kSilu && !activate.row_gate;
  }
  // `up`, with the activation's output for its own.
  Linear whole() const {
    Linear op = up;
    op.epilogue = Epilogue::kOperand;
    op.operand = activate.output;
    return op;
  }

  void plan(StepBuilder& build) const {
    build.name_kernel("prompt gate and up", "one hopper_persistent_gemm on sm_90");
  }
};

namespace cuda {
void run(const Queue& queue, const Pass& pass, const GatedLinear& op);
}

}  // namespace tf::sdk
