// fp32 operands on the bf16 tensor cores: each is split into two bf16, which hold 16 bits of it.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

// An mma's 16 x 16 operand.
struct SplitTile {
  uint32_t high[4];
  uint32_t low[4];
};

// Two values' high parts in x, and their low parts in y.
__device__ inline uint2 split_pair(float first, float second) {
  const uint32_t high = pack_bf16(first, second);
  return make_uint2(high, pack_bf16(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000U)));
}

// From the sums of two mmas that lie side by side.
__device__ inline SplitTile split_sums(const float (&left)[4], const float (&right)[4]) {
  const uint2 pairs[4] = {split_pair(left[0], left[1]), split_pair(left[2], left[3]), split_pair(right[0], right[1]),
                          split_pair(right[2], right[3])};
  return {{pairs[0].x, pairs[1].x, pairs[2].x, pairs[3].x}, {pairs[0].y, pairs[1].y, pairs[2].y, pairs[3].y}};
}

// A thread's part of an mma's 16 x 8 operand, whose terms are value(k, column): two high words, then two low ones.
template <typename Value>
__device__ inline uint4 split_columns(const Value& value) {
  const uint32_t k = threadIdx.x % 4 * 2;
  const uint32_t column = threadIdx.x % 32 / 4;
  const uint2 near = split_pair(value(k, column), value(k + 1, column));
  const uint2 far = split_pair(value(k + 8, column), value(k + 9, column));
  return make_uint4(near.x, far.x, near.y, far.y);
}

// Adds the product of the high parts to `large`, and the two with one low part to `small`, which may be the same.
__device__ inline void mma_split(float (&large)[4], float (&small)[4], const SplitTile& a, uint4 b) {
  mma(small, a.low[0], a.low[1], a.low[2], a.low[3], b.x, b.y);
  mma(small, a.high[0], a.high[1], a.high[2], a.high[3], b.z, b.w);
  mma(large, a.high[0], a.high[1], a.high[2], a.high[3], b.x, b.y);
}

}  // namespace tf::sdk::cuda
