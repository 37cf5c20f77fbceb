// Attention's inner loop: a warp's 16 queries, all of one KV head, meet the keys of one page after another.
#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/cuda/kv_cache.h"

namespace tf::sdk::cuda {

// A page's keys and values in shared memory, swizzled so that eight rows of one column use all banks.
template <int kDim>
struct StagedPage {
  static constexpr uint32_t kSegments = kDim / 8;
  uint4 segments[2 * kPageTokens * kSegments];

  __device__ uint4* at(uint32_t row, uint32_t segment) { return segments + row * kSegments + (segment ^ row % 8); }

  // Tokens from `present` on may be another stream's leftovers, NaN included, so they are read as zeros.
  template <uint32_t kThreads>
  __device__ void fetch(const uint16_t* page, uint32_t present) {
    constexpr uint32_t kRowsAtOnce = kThreads / kSegments;
    static_assert(kRowsAtOnce % 8 == 0 && kPageTokens % kRowsAtOnce == 0);
    const uint32_t row = threadIdx.x / kSegments;
    uint4* to = at(row, threadIdx.x % kSegments);
    const uint4* from = reinterpret_cast<const uint4*>(page) + threadIdx.x;
#pragma unroll
    for (uint32_t i = 0; i < 2 * kPageTokens / kRowsAtOnce; ++i) {
      copy_async(to + i * kThreads, from + i * kThreads, row + i * kRowsAtOnce % kPageTokens < present);
    }
  }
};

// Unlike exp2f, it spends nothing on results below 2^-126.
__device__ inline float two_to(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// A running softmax. A thread serves queries lane / 4 and lane / 4 + 8, its two "sides". Keys that a query may not see
// leave its bits as they are.
template <int kDim>
struct Flash {
  uint32_t query[kDim / 16][4];
  uint32_t position[2];
  float peak[2] = {-1e30F, -1e30F};  // in powers of two
  float weight[2] = {};              // this thread's part; see total_weight()
  float sums[kDim / 8][4] = {};      // columns 8i + 2 * (lane % 4) and the next; side s at 2s

  __device__ void set_query(int side, const float* values, uint32_t at) {
    position[side] = at;
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) {
      const float2 pair = reinterpret_cast<const float2*>(values)[4 * i + threadIdx.x % 4];
      query[i / 2][i % 2 * 2 + side] = pack_bf16(pair.x, pair.y);
    }
  }

  __device__ float total_weight(int side) const {
    const float pair = weight[side] + __shfl_xor_sync(kWholeWarp, weight[side], 1);
    return pair + __shfl_xor_sync(kWholeWarp, pair, 2);
  }

  // Takes in kKeys tokens of the page, from `first`; the page starts at position `origin`.
  template <int kKeys>
  __device__ void absorb(StagedPage<kDim>& page, uint32_t origin, uint32_t first) {
    const uint32_t lane = threadIdx.x % 32;
    float scores[kKeys / 8][4] = {};
#pragma unroll
    for (int i = 0; i < kDim / 32; ++i) {
#pragma unroll
      for (int j = 0; j < kKeys / 8; ++j) {
        const uint4 k = load_fragments(page.at(first + 8 * j + lane % 8, 4 * i + lane / 8));
        mma(scores[j], query[2 * i][0], query[2 * i][1], query[2 * i][2], query[2 * i][3], k.x, k.y);
        mma(scores[j], query[2 * i + 1][0], query[2 * i + 1][1], query[2 * i + 1][2], query[2 * i + 1][3], k.z, k.w);
      }
    }

    if (__any_sync(kWholeWarp, origin + first + kKeys - 1 > min(position[0], position[1]))) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (origin + first + i / 4 * 8 + lane % 4 * 2 + i % 2 > position[i / 2 % 2]) scores[i / 4][i % 4] = -INFINITY;
      }
    }

    const float scale = 1.4426950408889634F / sqrtf(kDim);
    float shrink[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      float top = peak[side];
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        float& score = scores[i / 2][2 * side + i % 2];
        score = __fmul_rn(score, scale);
        top = fmaxf(top, score);
      }
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 2));
      shrink[side] = two_to(peak[side] - top);
      peak[side] = top;
      float added = 0;
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        float& score = scores[i / 2][2 * side + i % 2];
        score = two_to(score - top);
        added += score;
      }
      weight[side] = fmaf(weight[side], shrink[side], added);
    }
    if (__any_sync(kWholeWarp, shrink[0] != 1 || shrink[1] != 1)) {
#pragma unroll
      for (int i = 0; i < kDim / 2; ++i) sums[i / 4][i % 4] *= shrink[i / 2 % 2];
    }

#pragma unroll
    for (int j = 0; j < kKeys / 16; ++j) {
      const float(&low)[4] = scores[2 * j];
      const float(&high)[4] = scores[2 * j + 1];
      const uint4 p = make_uint4(pack_bf16(low[0], low[1]), pack_bf16(low[2], low[3]), pack_bf16(high[0], high[1]),
                                 pack_bf16(high[2], high[3]));
#pragma unroll
      for (int i = 0; i < kDim / 16; ++i) {
        const uint4 v = load_fragments_transposed(page.at(kPageTokens + first + 16 * j + lane % 16, 2 * i + lane / 16));
        mma(sums[2 * i], p.x, p.y, p.z, p.w, v.x, v.y);
        mma(sums[2 * i + 1], p.x, p.y, p.z, p.w, v.z, v.w);
      }
    }
  }
};

// The whole block calls use(page, origin) for each page of keys [begin, end), fetching one ahead into `staged`[2].
template <uint32_t kThreads, int kDim, typename Use>
__device__ inline void for_each_page(const KvCache& cache, uint32_t lane, uint32_t kv_head, uint32_t begin,
                                     uint32_t end, StagedPage<kDim>* staged, Use use) {
  // The table is read two pages ahead: L1 answers in order, so a later look-up would wait for a whole page.
  const auto look_up = [&](uint32_t origin) { return cache.page_number(lane, min(origin, end - 1) / kPageTokens); };
  uint32_t next = look_up(begin);
  uint32_t after_next = look_up(begin + kPageTokens);
  const auto fetch = [&](uint32_t origin) {
    const uint16_t* page = cache.numbered_page(next, kv_head);
    next = after_next;
    after_next = look_up(origin + 2 * kPageTokens);
    if (origin < end) staged[origin / kPageTokens % 2].template fetch<kThreads>(page, end - origin);
    commit_copies();
  };
  fetch(begin);
  for (uint32_t origin = begin; origin < end; origin += kPageTokens) {
    fetch(origin + kPageTokens);
    wait_for_copies<1>();
    __syncthreads();
    use(staged[origin / kPageTokens % 2], origin);
    __syncthreads();
  }
}

}  // namespace tf::sdk::cuda
