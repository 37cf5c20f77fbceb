#include "plugins/idol/ops/kernel.cuh"
#include "plugins/idol/ops/softmax.h"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::block_reduce;

// A thread's share of the block's row. It keeps all of a 1024x1024 picture's; what is beyond that is read at each pass.
class Scores {
 public:
  __device__ explicit Scores(const Softmax& op) : row_(op.scores + size_t{blockIdx.x} * op.stride), width_(op.width) {
#pragma unroll
    for (uint32_t i = 0; i < kKept; ++i) kept_[i] = column(i) < width_ ? load4(row_ + column(i)) : float4{};
  }

  template <typename Visit>
  __device__ void each_four(const Visit& visit) const {
#pragma unroll
    for (uint32_t i = 0; i < kKept; ++i) {
      if (column(i) < width_) visit(column(i), masked(column(i), kept_[i]));
    }
#pragma unroll 4
    for (uint32_t i = kKept; column(i) < width_; ++i) visit(column(i), masked(column(i), load4(row_ + column(i))));
  }

 private:
  static constexpr uint32_t kKept = 8;

  __device__ static uint32_t column(uint32_t i) { return 4 * (i * kSoftmaxThreads + threadIdx.x); }

  __device__ float4 masked(uint32_t first, float4 scores) const {
    if (first + 1 >= width_) scores.y = -INFINITY;
    if (first + 2 >= width_) scores.z = -INFINITY;
    if (first + 3 >= width_) scores.w = -INFINITY;
    return scores;
  }

  const float* row_;
  uint32_t width_;
  float4 kept_[kKept];
};

template <bool kSplit>
__device__ void softmax(const Softmax& op) {
  wait_for_inputs();
  const Scores scores(op);
  // A NaN that the maximum passes over comes back through its own exponential.
  float most = -INFINITY;
  scores.each_four([&](uint32_t /*column*/, float4 s) { most = fmaxf(fmaxf(most, fmaxf(s.x, s.y)), fmaxf(s.z, s.w)); });
  most = sdk::cuda::from_sortable(block_reduce(sdk::cuda::sortable(most), sdk::cuda::Larger{}));
  const auto weight = [&](float score) { return __expf((score - most) * op.scale); };

  float sum = 0;
  scores.each_four(
      [&](uint32_t /*column*/, float4 s) { sum += (weight(s.x) + weight(s.y)) + (weight(s.z) + weight(s.w)); });
  const float share = 1 / block_reduce(sum, Add{});

  scores.each_four([&](uint32_t column, float4 s) {
    const float4 out{weight(s.x) * share, weight(s.y) * share, weight(s.z) * share, weight(s.w) * share};
    if constexpr (kSplit) {
      store_terms(op.terms, blockIdx.x, column, out);
    } else {
      *reinterpret_cast<float4*>(op.scores + size_t{blockIdx.x} * op.stride + column) = out;
    }
  });
}

__global__ void __launch_bounds__(kSoftmaxThreads, 2) softmax_rows(Softmax op) { softmax<false>(op); }
__global__ void __launch_bounds__(kSoftmaxThreads, 2) softmax_split(Softmax op) { softmax<true>(op); }

}  // namespace

void run(const Queue& queue, const Softmax& op) {
  if (op.terms.high != nullptr) return launch<softmax_split, kSoftmaxThreads>(queue, op.rows, op);
  launch<softmax_rows, kSoftmaxThreads>(queue, op.rows, op);
}

}  // namespace tf::idol::cuda
