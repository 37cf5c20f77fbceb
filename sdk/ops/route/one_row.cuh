// What every kernel that routes a row has in common, and the ranking of one row by a whole block.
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

// In shared memory, for a thread an expert. Of the best keys in each lane, the top_k-th is a floor that few experts
// reach, and only those are ranked.
struct RowRanking {
  uint32_t best_in_lane[32];
  uint32_t contender_count;
  uint64_t contenders[kMaxExperts];  // they sort as choices do
  float contender_scores[kMaxExperts];
  // The choices, best first.
  uint32_t experts[kMaxTopK];
  float scores[kMaxTopK];

  // A barrier must lie between this and rank().
  __device__ void clear() {
    if (threadIdx.x < 32) best_in_lane[threadIdx.x] = 0;
    if (threadIdx.x == 0) contender_count = 0;
  }

  // By kMaxExperts threads. One with no expert has a key of zero. meet() is a barrier of all who call this.
  template <typename Meet>
  __device__ void rank(uint32_t key, float score, uint32_t top_k, Meet meet) {
    const uint32_t expert = threadIdx.x;
    atomicMax(&best_in_lane[expert % 32], key);
    meet();
    const uint32_t best = best_in_lane[expert % 32];
    uint32_t as_good = 0;
#pragma unroll
    for (int other = 0; other < 32; ++other) as_good += best_in_lane[other] >= best ? 1 : 0;
    const uint32_t floor = __reduce_max_sync(kWholeWarp, as_good >= top_k ? best : 0);
    const bool contends = key != 0 && key >= floor;
    if (contends) {
      const uint32_t place = atomicAdd(&contender_count, 1);
      contenders[place] = uint64_t{key} << 32 | ~expert;
      contender_scores[place] = score;
    }
    meet();
    // A warp counts those who beat one contender.
    const uint32_t count = contender_count;
#pragma unroll 1
    for (uint32_t own = expert / 32; own < count; own += kMaxExperts / 32) {
      uint32_t better = 0;
#pragma unroll 1
      for (uint32_t other = expert % 32; other < count; other += 32)
        better += contenders[other] > contenders[own] ? 1 : 0;
      const uint32_t rank = __reduce_add_sync(kWholeWarp, better);
      if (rank >= top_k || expert % 32 != 0) continue;
      experts[rank] = ~static_cast<uint32_t>(contenders[own]);
      scores[rank] = contender_scores[own];
    }
    meet();
  }
};

}  // namespace tf::sdk::cuda
