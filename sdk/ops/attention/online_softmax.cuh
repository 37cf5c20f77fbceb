// What a flash attention kernel does between its two GEMMs, for a warp's 16 queries. Scores and sums are in the tensor
// cores' fragments: a thread has rows lane / 4 and lane / 4 + 8, its two "sides", and two columns of every eight.
#pragma once

#include "sdk/cuda/exp2.cuh"
#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

// Of a thread's value i.
__device__ constexpr int side_of(int i) { return i / 2 % 2; }
__device__ inline uint32_t column_of(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// Columns 8 * index and on, as mma() takes them.
template <int kCount>
__device__ inline auto& fragment(float (&values)[kCount], int index) {
  return reinterpret_cast<float(*)[4]>(values)[index];
}

// As the left side of the second GEMM, 16 keys to a step.
template <int kScores>
__device__ inline void pack_weights(uint32_t (&weights)[kScores / 8][4], const float (&scores)[kScores]) {
#pragma unroll
  for (int i = 0; i < kScores / 2; ++i) weights[i / 4][i % 4] = pack_bf16(scores[2 * i], scores[2 * i + 1]);
}

// A softmax that meets its keys a tile at a time. A tile of scores that are all minus infinity changes no bit of it,
// even as the first, since the peak starts finite.
struct OnlineSoftmax {
  float peak[2] = {-1e30F, -1e30F};  // in powers of two
  float own_total[2] = {};           // of this thread's columns
  float shrink[2];                   // what the last tile did to all earlier weights

  // Turns scores into weights. `scale` is positive, and leads from a score to a power of two.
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
    }
    float added[2] = {-0.0F, -0.0F};  // unlike +0, adding to it compiles to nothing
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], scale, -peak[side_of(i)]));
      added[side_of(i)] += scores[i];
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) own_total[side] = fmaf(own_total[side], shrink[side], added[side]);
  }

  template <int kSums>
  __device__ void rescale(float (&sums)[kSums]) const {
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] *= shrink[side_of(i)];
  }

  // Of all of a query's weights. The whole warp calls it.
  __device__ float total(int side) const {
    const float pair = own_total[side] + __shfl_xor_sync(kWholeWarp, own_total[side], 1);
    return pair + __shfl_xor_sync(kWholeWarp, pair, 2);
  }
};

}  // namespace tf::sdk::cuda
