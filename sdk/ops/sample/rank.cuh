#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/sample/sample.h"

namespace tf::sdk::cuda {

inline constexpr int kIdBits = 23;
static_assert(kMaxVocab == 1U << kIdBits);

// Sorts as candidates do: by value, the lower id first. That of a number or an infinity is never 0.
using Rank = unsigned long long;
__device__ inline Rank rank_of(float value, uint32_t id) {
  return Rank{sortable(value)} << kIdBits | (kMaxVocab - 1 - id);
}
__device__ inline uint32_t id_of(Rank rank) { return kMaxVocab - 1 - static_cast<uint32_t>(rank % kMaxVocab); }
__device__ inline float value_of(Rank rank) { return from_sortable(static_cast<uint32_t>(rank >> kIdBits)); }

__device__ inline Rank warp_best(Rank rank) {
  const auto high = static_cast<uint32_t>(rank >> 32);
  const uint32_t best = __reduce_max_sync(kWholeWarp, high);
  return Rank{best} << 32 | __reduce_max_sync(kWholeWarp, high == best ? static_cast<uint32_t>(rank) : 0U);
}

// By a block of 32 warps.
__device__ inline Rank block_best(Rank rank) {
  __shared__ Rank of_warp[32];
  rank = warp_best(rank);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = rank;
  __syncthreads();
  return warp_best(of_warp[threadIdx.x % 32]);
}

}  // namespace tf::sdk::cuda
