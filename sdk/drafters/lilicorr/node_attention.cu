#include "sdk/cuda/kernel.cuh"
#include "sdk/drafters/lilicorr/node_attention.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = 4;
constexpr uint32_t kThreads = kWarps * 32;
constexpr uint32_t kWarpKeys = divide_up(kMaxNodes, kWarps);

// A block is one head of one node.
__global__ void __launch_bounds__(kThreads) attend_nodes(NodeAttend op) {
  __shared__ float scores[kMaxNodes];
  release_next_kernel();
  const uint32_t node = blockIdx.y;
  const uint32_t head = blockIdx.x;
  const uint32_t nodes = op.grid.nodes();
  const uint32_t width = op.output.width;
  const uint32_t dim = width / op.heads;
  const uint32_t stride = op.joint.stride;
  const float* query = op.joint.row(node) + head * dim;
  const float* keys = op.joint.row(node / nodes * nodes) + width + head * dim;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t first_key = threadIdx.x / 32 * kWarpKeys;
  wait_for_inputs();

  float dots[kWarpKeys] = {};
  for (uint32_t column = lane; column < dim; column += 32) {
#pragma unroll
    for (uint32_t i = 0; i < kWarpKeys; ++i) {
      dots[i] = fmaf(query[column], keys[min(first_key + i, nodes - 1) * stride + column], dots[i]);
    }
  }
  float own = 0;  // thread i's is that of the warp's key i
#pragma unroll
  for (uint32_t i = 0; i < kWarpKeys; ++i) {
    const float dot = warp_reduce(dots[i], Add{});
    if (lane == i) own = dot;
  }
  if (const uint32_t key = first_key + lane; lane < kWarpKeys && key < nodes) {
    scores[key] = op.biased(own / sqrtf(static_cast<float>(dim)), head, node, key);
  }
  __syncthreads();

  float peak = -INFINITY;
  for (uint32_t key = lane; key < nodes; key += 32) peak = fmaxf(peak, scores[key]);
  peak = warp_reduce(peak, Larger{});
  for (uint32_t column = threadIdx.x; column < dim; column += kThreads) {
    float sum = 0;
    float total = 0;
#pragma unroll 14
    for (uint32_t key = 0; key < nodes; ++key) {
      const float weight = __expf(scores[key] - peak);
      sum = fmaf(weight, keys[key * stride + width + column], sum);
      total += weight;
    }
    op.output.row(node)[Operand::place(head * dim + column)] = to_bf16(sum / total);
  }
  if (head == 0) clear_padding(op.output, node);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const NodeAttend& op) {
  launch<attend_nodes, kThreads>(queue, dim3(op.heads, pass.rows), op);
}

}  // namespace tf::sdk::cuda
