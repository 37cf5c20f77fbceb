#include "plugins/idol/ops/kernel.cuh"
#include "plugins/idol/ops/softmax/cuda.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::block_reduce;

// A block reads its row three times, the last two from the cache.
template <typename Visit>
__device__ void each_four(const Softmax& op, const Visit& visit) {
  const float* row = op.scores + size_t{blockIdx.x} * op.stride;
#pragma unroll 4
  for (uint32_t column = 4 * threadIdx.x; column < op.width; column += 4 * kSoftmaxThreads) {
    float4 scores = load4(row + column);
    if (column + 1 >= op.width) scores.y = -INFINITY;
    if (column + 2 >= op.width) scores.z = -INFINITY;
    if (column + 3 >= op.width) scores.w = -INFINITY;
    visit(column, scores);
  }
}

template <bool kSplit, Flaw kFlaw>
__device__ void softmax(const Softmax& op) {
  wait_for_inputs();
  // A NaN that the maximum passes over comes back through its own exponential.
  float most = -INFINITY;
  each_four(op, [&](uint32_t /*column*/, float4 s) { most = fmaxf(fmaxf(most, fmaxf(s.x, s.y)), fmaxf(s.z, s.w)); });
  most = sdk::cuda::from_sortable(block_reduce(sdk::cuda::sortable(most), sdk::cuda::Larger{}));
  const auto weight = [&](float score) { return __expf((score - most) * op.scale); };

  const Sum<kFlaw> add;
  float sum = 0;
  each_four(op, [&](uint32_t /*column*/, float4 s) {
    sum = add(sum, add(add(weight(s.x), weight(s.y)), add(weight(s.z), weight(s.w))));
  });
  const float share = 1 / block_reduce(sum, add);

  each_four(op, [&](uint32_t column, float4 s) {
    const float4 out{weight(s.x) * share, weight(s.y) * share, weight(s.z) * share, weight(s.w) * share};
    if constexpr (kSplit) {
      store_terms(op.terms, blockIdx.x, column, out);
    } else {
      *reinterpret_cast<float4*>(op.scores + size_t{blockIdx.x} * op.stride + column) = out;
    }
  });
}

__global__ void __launch_bounds__(kSoftmaxThreads) softmax_rows(Softmax op) { softmax<false, Flaw::kNone>(op); }
__global__ void __launch_bounds__(kSoftmaxThreads) softmax_split(Softmax op) { softmax<true, Flaw::kNone>(op); }
__global__ void __launch_bounds__(kSoftmaxThreads) planted_softmax(Softmax op) { softmax<false, Flaw::kHalfSums>(op); }

}  // namespace

void run(const Queue& queue, const Softmax& op) {
  if (op.terms.high != nullptr) return launch<softmax_split, kSoftmaxThreads>(queue, op.rows, op);
  launch<softmax_rows, kSoftmaxThreads>(queue, op.rows, op);
}

void run_planted(const Queue& queue, const Softmax& op) {
  launch<planted_softmax, kSoftmaxThreads>(queue, op.rows, op);
}

}  // namespace tf::idol::cuda
