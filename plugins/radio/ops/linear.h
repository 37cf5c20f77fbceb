#pragma once

#include <algorithm>

#include "plugins/radio/ops/glue.h"
#include "sdk/cuda/blas.h"

namespace tf::radio::cuda {

// All bf16.
struct LinearWeights {
  const uint16_t* weight = nullptr;  // [outputs, inputs]
  const uint16_t* bias = nullptr;    // may be absent
  uint32_t outputs = 0;
  uint32_t inputs = 0;
};

// x W^T + bias, and then `finish`, which has an activation or a residual but not both.
struct ApplyLinear {
  static constexpr const char* kName = "patch_linear";

  const uint16_t* x = nullptr;  // [finish.rows, inputs]
  LinearWeights weights;
  Finish finish;
  sdk::cuda::Blas* blas = nullptr;
  std::span<float> scratch;  // for the sums of at least one row
};

// For where cuBLASLt has no kernel that adds a bias: as many rows at a time as the scratch has sums for.
inline void run_with_glue(const sdk::cuda::Queue& queue, const ApplyLinear& op) {
  const auto& [weight, bias, outputs, inputs] = op.weights;
  const auto most_rows = static_cast<uint32_t>(op.scratch.size() / outputs);
  for (uint32_t first = 0; first < op.finish.rows; first += most_rows) {
    Finish part = op.finish;
    part.rows = std::min(most_rows, op.finish.rows - first);
    part.out += size_t{first} * outputs;
    if (part.residual != nullptr) part.residual += size_t{first} * outputs;
    op.blas->run(queue, {.shape = {.rows = part.rows, .n = outputs, .k = inputs, .out = sdk::cuda::Element::kF32},
                         .x = op.x + size_t{first} * inputs,
                         .w = weight,
                         .y = op.scratch.data()});
    run(queue, Glue{op.scratch.data(), bias, part});
  }
}

// The bias and the residual join the GEMM's fp32 sums. Its GELU epilogue is the tanh form, so that is no use here.
inline void run(const sdk::cuda::Queue& queue, const ApplyLinear& op) {
  const sdk::cuda::Matmul gemm{.shape = {op.finish.rows, op.weights.outputs, op.weights.inputs},
                               .x = op.x,
                               .w = op.weights.weight,
                               .y = op.finish.out,
                               .bias = op.weights.bias,
                               .addend = op.finish.residual};
  if (gemm.bias != nullptr && !op.blas->takes(gemm)) return run_with_glue(queue, op);
  op.blas->run(queue, gemm);
  if (op.finish.activation != Activation::kNone) run(queue, Pointwise{op.finish.out, op.finish});
}

}  // namespace tf::radio::cuda
