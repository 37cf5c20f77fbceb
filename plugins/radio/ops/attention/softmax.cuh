// What both attention kernels do between their products, on 16 queries a warp in the tensor cores' fragments: a thread
// has rows lane / 4 and lane / 4 + 8, its two sides, and its value i is in column 8 (i / 4) + 2 (lane % 4) + i % 2.
#pragma once

#include "plugins/radio/ops/attention/cuda.h"
#include "plugins/radio/ops/exp2.cuh"
#include "sdk/cuda/kernel.cuh"

namespace tf::radio::cuda {

using namespace sdk::cuda;

__device__ constexpr int side_of(int i) { return i / 2 % 2; }

template <int kScores>
__device__ inline void hide_keys_from(float (&scores)[kScores], uint32_t first_hidden) {
#pragma unroll
  for (int i = 0; i < kScores; ++i) {
    if (i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2 >= first_hidden) scores[i] = -INFINITY;
  }
}

template <int kScores>
__device__ inline void pack_weights(uint32_t (&weights)[kScores / 8][4], const float (&scores)[kScores]) {
#pragma unroll
  for (int i = 0; i < kScores / 2; ++i) weights[i / 4][i % 4] = pack_bf16(scores[2 * i], scores[2 * i + 1]);
}

// A softmax that meets its keys a tile at a time.
struct Softmax {
  float peak[2] = {-1e30F, -1e30F};  // in powers of two
  float total[2] = {};               // this thread's part
  float shrink[2];                   // what the last tile did to all earlier weights

  // Turns scores into weights. `scale` leads from a score to a power of two.
  template <int kScores>
  __device__ void weigh(float (&scores)[kScores], float scale) {
    float top[2] = {scores[0], scores[2]};
#pragma unroll
    for (int i = 0; i < kScores; ++i) top[side_of(i)] = fmaxf(top[side_of(i)], scores[i]);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      top[side] = fmaxf(top[side], __shfl_xor_sync(kWholeWarp, top[side], 1));
      top[side] = fmaxf(top[side], __shfl_xor_sync(kWholeWarp, top[side], 2));
      top[side] = fmaxf(top[side] * scale, peak[side]);
      shrink[side] = fast_exp2(peak[side] - top[side]);
      peak[side] = top[side];
      total[side] *= shrink[side];
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], scale, -peak[side_of(i)]));
      total[side_of(i)] += scores[i];
    }
  }

  template <int kSums>
  __device__ void rescale(float (&sums)[kSums]) const {
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] *= shrink[side_of(i)];
  }

  template <int kSums>
  __device__ void store(const float (&sums)[kSums], const Attend& op, uint32_t head, uint32_t first_row) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float pair = total[side] + __shfl_xor_sync(kWholeWarp, total[side], 1);
      const float share = __fdividef(1, pair + __shfl_xor_sync(kWholeWarp, pair, 2));
      const uint32_t row = first_row + threadIdx.x % 32 / 4 + 8 * side;
      auto* out = reinterpret_cast<uint32_t*>(op.out + (size_t{row} * op.heads + head) * op.head_width);
#pragma unroll
      for (int i = 0; i < kSums / 4; ++i) {
        if (row >= op.queries || 8 * i >= op.head_width) continue;
        out[4 * i + threadIdx.x % 4] = pack_bf16(sums[4 * i + 2 * side] * share, sums[4 * i + 2 * side + 1] * share);
      }
    }
  }
};

inline float score_scale(const Attend& op) { return static_cast<float>(M_LOG2E / std::sqrt(op.head_width)); }

}  // namespace tf::radio::cuda
