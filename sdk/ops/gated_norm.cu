#include "sdk/ops/gated_norm.h"
#include "sdk/ops/norm.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads) gated_norm_groups(GatedNorm op) {
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  const uint32_t group_width = op.input.width / op.groups;
  const uint32_t first = blockIdx.x * group_width + 4 * threadIdx.x;
  const uint32_t end = (blockIdx.x + 1) * group_width;
  const float4 first_weights = first < end ? load4(op.gain + first) : float4{};
  wait_for_inputs();

  const auto gated = [&](uint32_t column) {
    const float4 y = load4(op.input.row(row) + column);
    const float4 z = load4(op.gate.row(row) + column);
    return make_float4(y.x * silu(z.x), y.y * silu(z.y), y.z * silu(z.z), y.w * silu(z.w));
  };
  const float4 first_values = first < end ? gated(first) : float4{};
  float squares = 0;
  for (uint32_t column = first; column < end; column += 4 * kThreads) {
    const float4 v = column == first ? first_values : gated(column);
    squares += sum_of_squares(v);
  }
  const float scale = norm_scale(block_reduce(squares, Add{}), group_width, op.epsilon);
  for (uint32_t column = first; column < end; column += 4 * kThreads) {
    const float4 v = column == first ? first_values : gated(column);
    const float4 w = column == first ? first_weights : load4(op.gain + column);
    store4(op.output, row, column, normalized(v, scale, w));
  }
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const GatedNorm& op) {
  launch<gated_norm_groups, kThreads>(queue, dim3(op.groups, pass.rows), op);
}

}  // namespace tf::sdk::cuda
