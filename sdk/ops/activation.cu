#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/activation.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;

// Rows are along the grid's x, since routed experts may have more than the 65,535 that y allows.
__global__ void __launch_bounds__(kThreads) activate_rows(Activate op) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.x;
  const uint32_t column = (blockIdx.y * kThreads + threadIdx.x) * 4;
  if (column >= padded(op.output.width)) return;
  const float4 input = load4(op.input.row(row) + column);
  const float4 factor = op.factor ? load4(op.factor.row(row) + column) : make_float4(1, 1, 1, 1);
  const float gate = op.row_gate ? times_sigmoid(1, *op.row_gate.row(row)) : 1;
  const auto result = [&](float x, float by) { return activate(op.kind, x) * by * gate; };
  store4(op.output, row, column,
         make_float4(result(input.x, factor.x), result(input.y, factor.y), result(input.z, factor.z),
                     result(input.w, factor.w)));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Activate& op) {
  launch<activate_rows, kThreads>(queue, dim3(pass.rows * op.slots, divide_up(op.output.width, 4 * kThreads)), op);
}

}  // namespace tf::sdk::cuda
