// What both attention kernels add to the SDK's online softmax.
#pragma once

#include "plugins/radio/ops/attention/cuda.h"
#include "sdk/ops/attention/online_softmax.cuh"

namespace tf::radio::cuda {

using namespace sdk::cuda;
using sdk::divide_up;

template <int kScores>
__device__ inline void hide_keys_from(float (&scores)[kScores], uint32_t first_hidden) {
#pragma unroll
  for (int i = 0; i < kScores; ++i) {
    if (column_of(i) >= first_hidden) scores[i] = -INFINITY;
  }
}

// The outputs of the warp's 16 queries, from `first_row` on.
template <int kSums>
__device__ inline void store(const OnlineSoftmax& softmax, const float (&sums)[kSums], const Attend& op, uint32_t head,
                             uint32_t first_row) {
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const float share = __fdividef(1, softmax.total(side));
    const uint32_t row = first_row + threadIdx.x % 32 / 4 + 8 * side;
    auto* out = reinterpret_cast<uint32_t*>(op.out + (size_t{row} * op.heads + head) * op.head_width);
#pragma unroll
    for (int i = 0; i < kSums / 4; ++i) {
      if (row >= op.queries || 8 * i >= op.head_width) continue;
      out[4 * i + threadIdx.x % 4] = pack_bf16(sums[4 * i + 2 * side] * share, sums[4 * i + 2 * side + 1] * share);
    }
  }
}

inline float score_scale(const Attend& op) { return static_cast<float>(M_LOG2E / std::sqrt(op.head_width)); }

}  // namespace tf::radio::cuda
