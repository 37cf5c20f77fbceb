// What every kernel that routes a row has in common, and the ranking of one row by many threads.
#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/route/route.h"

namespace tf::sdk::cuda {

__device__ inline float sigmoid_score(float logit) { return 1.0F / (1.0F + expf(-logit)); }

// Even a NaN keeps a key, so that the choices are always distinct experts.
__device__ inline uint32_t key_of(float score, float bias) { return max(sortable(score + bias), 1U); }

// By a warp, whose lane l has the score of the row's choice number l, or zero.
__device__ inline float choice_weight(float score, bool normalize, float scale) {
  return scale * score / (normalize ? warp_reduce(score, Add{}) + 1e-20F : 1);
}

// In shared memory, for a block or for a few warps. Of the best keys in each lane, the top_k-th is a floor that few
// experts reach, and only those are ranked.
struct RowRanking {
  alignas(16) uint32_t best_in_lane[32];
  uint64_t contenders[kMaxExperts];  // they sort as choices do
  uint32_t contender_count;
  uint32_t experts[kMaxTopK];  // the choices, best first

  // By a warp. A barrier must lie between this and rank().
  __device__ void clear() {
    best_in_lane[threadIdx.x % 32] = 0;
    if (threadIdx.x % 32 == 0) contender_count = 0;
  }

  // By kMaxExperts / kOwn threads, among which the experts are dealt out in turn. The key of no expert is zero. meet()
  // is a barrier of all who call this.
  template <int kOwn, typename Meet>
  __device__ void rank(const uint32_t (&keys)[kOwn], uint32_t top_k, Meet meet) {
    constexpr uint32_t kThreads = kMaxExperts / kOwn;
    const uint32_t thread = threadIdx.x % kThreads;
    uint32_t own_best = 0;
#pragma unroll
    for (const uint32_t key : keys) own_best = max(own_best, key);
    atomicMax(&best_in_lane[thread % 32], own_best);
    meet();
    const uint32_t best = best_in_lane[thread % 32];
    uint32_t as_good = 0;
#pragma unroll
    for (int other = 0; other < 32; ++other) as_good += best_in_lane[other] >= best ? 1 : 0;
    const uint32_t floor = max(__reduce_max_sync(kWholeWarp, as_good >= top_k ? best : 0), 1U);
    uint32_t contending = 0;
#pragma unroll
    for (const uint32_t key : keys) contending += key >= floor ? 1 : 0;
    uint64_t* place = contenders + (contending > 0 ? atomicAdd(&contender_count, contending) : 0);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (keys[i] >= floor) *place++ = uint64_t{keys[i]} << 32 | ~(i * kThreads + thread);
    }
    meet();
    // A block has a warp to count those who beat one contender, and fewer threads take one each.
    constexpr uint32_t kTeam = kOwn == 1 ? 32 : 1;
    const uint32_t count = contender_count;
#pragma unroll 1
    for (uint32_t own = thread / kTeam; own < count; own += kThreads / kTeam) {
      const uint64_t contender = contenders[own];
      uint32_t rank = 0;
#pragma unroll(kTeam > 1 ? 1 : 8)
      for (uint32_t other = thread % kTeam; other < count; other += kTeam)
        rank += contenders[other] > contender ? 1 : 0;
      if (kTeam > 1) rank = __reduce_add_sync(kWholeWarp, rank);
      if (rank < top_k && thread % kTeam == 0) experts[rank] = ~static_cast<uint32_t>(contender);
    }
    meet();
  }
};

}  // namespace tf::sdk::cuda
