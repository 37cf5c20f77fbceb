// Attention's inner loop: a warp's 16 queries, all of one KV head, meet the keys of one tile after another.
#pragma once

#include "sdk/ops/attention/attention.h"
#include "sdk/ops/attention/online_softmax.cuh"

namespace tf::sdk::cuda {

inline constexpr float kLog2E = 1.4426950408889634F;

__device__ inline float gated(float value, float gate) { return __fdividef(value, 1 + expf(-gate)); }

// Keys and then values in shared memory, swizzled so that eight rows of one column use all banks.
template <int kDim>
struct KvTile {
  static constexpr uint32_t kKeys = tile_keys(kDim);
  static constexpr uint32_t kSegments = kDim / 8;
  uint4 segments[2 * kKeys * kSegments];

  __device__ uint4* at(uint32_t row, uint32_t segment) { return segments + row * kSegments + (segment ^ row % 8); }
  // The swizzle repeats every eight rows and segments, so a move by multiples of eight is a constant.
  __device__ static constexpr uint32_t offset(uint32_t rows, uint32_t segment) { return rows * kSegments + segment; }
};

template <int kDim>
struct Flash {
  uint32_t query[kDim / 16][4];
  uint32_t oldest[2];  // the first and the last key that each side sees
  uint32_t newest[2];
  OnlineSoftmax softmax;
  float sums[kDim / 2] = {};

  __device__ void set_keys(int side, uint32_t oldest_key, uint32_t newest_key) {
    oldest[side] = oldest_key;
    newest[side] = newest_key;
  }

  // A thread's share of one query. It is loaded apart, so that copies can set out while it travels.
  struct Query {
    float2 pairs[kDim / 8];
  };

  __device__ static Query load_query(const float* values) {
    Query own;
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) own.pairs[i] = reinterpret_cast<const float2*>(values)[4 * i + threadIdx.x % 4];
    return own;
  }

  __device__ void set_query(int side, const Query& own, uint32_t oldest_key, uint32_t newest_key) {
    set_keys(side, oldest_key, newest_key);
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) query[i / 2][i % 2 * 2 + side] = pack_bf16(own.pairs[i].x, own.pairs[i].y);
  }

  // Adds the queries' products with the keys in the tile's rows from `first` on.
  template <int kScores>
  __device__ void score(float (&scores)[kScores], KvTile<kDim>& tile, uint32_t first) const {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kDim / 32; ++i) {
      const auto &low = query[2 * i], &high = query[2 * i + 1];
#pragma unroll
      for (int j = 0; j < kScores / 4; ++j) {
        const uint4 k = load_fragments(tile.at(first + lane % 8, i % 2 * 4 + lane / 8) + tile.offset(8 * j, i / 2 * 8));
        mma(fragment(scores, j), low[0], low[1], low[2], low[3], k.x, k.y);
        mma(fragment(scores, j), high[0], high[1], high[2], high[3], k.z, k.w);
      }
    }
  }

  // The scores are of the keys from `key` on. Those that a query does not see then leave its bits as they are, if their
  // values are finite.
  template <int kScores>
  __device__ void hide_unseen(float (&scores)[kScores], uint32_t key) const {
    if (__any_sync(kWholeWarp, key < max(oldest[0], oldest[1]) || key + 2 * kScores - 1 > min(newest[0], newest[1]))) {
      // Counted from the thread's first column, its others are constants and take no registers.
      const auto own = [&](uint32_t position) { return static_cast<int>(position - key - column_of(0)); };
      const int first[2] = {own(oldest[0]), own(oldest[1])};
      const int last[2] = {own(newest[0]), own(newest[1])};
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        const int column = i / 4 * 8 + i % 2;
        if (column < first[side_of(i)] || column > last[side_of(i)]) scores[i] = -INFINITY;
      }
    }
  }

  // Between softmax.weigh() and the sums of those weights.
  __device__ void rescale() {
    if (__any_sync(kWholeWarp, softmax.shrink[0] != 1 || softmax.shrink[1] != 1)) softmax.rescale(sums);
  }

  // Adds the weighted values of the tile's rows from `first` on.
  template <int kSteps>
  __device__ void add_values(const uint32_t (&weights)[kSteps][4], KvTile<kDim>& tile, uint32_t first) {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int j = 0; j < kSteps; ++j) {
      const auto& p = weights[j];
#pragma unroll
      for (int i = 0; i < kDim / 16; ++i) {
        const uint4 v = load_fragments_transposed(tile.at(first + lane % 16, i % 4 * 2 + lane / 16) +
                                                  tile.offset(16 * j, i / 4 * 8));
        mma(fragment(sums, 2 * i), p[0], p[1], p[2], p[3], v.x, v.y);
        mma(fragment(sums, 2 * i + 1), p[0], p[1], p[2], p[3], v.z, v.w);
      }
    }
  }

  // Takes in kKeys of the tile's keys, from its row `first`; the tile starts at key `origin`. `scale` leads from a
  // score to a power of two.
  template <int kKeys>
  __device__ void absorb(KvTile<kDim>& tile, uint32_t origin, uint32_t first, float scale) {
    float scores[kKeys / 2] = {};
    score(scores, tile, first);
    hide_unseen(scores, origin + first);
    // Scores that are scaled beforehand give the largest a weight of exactly 1, which bf16 holds without error.
#pragma unroll
    for (float& value : scores) value = __fmul_rn(value, scale);
    softmax.weigh(scores, 1);
    rescale();
    uint32_t weights[kKeys / 16][4];
    pack_weights(weights, scores);
    add_values(weights, tile, tile.kKeys + first);
  }
};

// Where the warps of a block merge their results, when all have the same 16 queries and each 16 keys of every tile.
template <int kDim>
struct WarpResults {
  static constexpr uint32_t kWarps = KvTile<kDim>::kKeys / 16;
  static constexpr uint32_t kPeak = kDim;
  static constexpr uint32_t kTotal = kDim + 1;
  float of_warp[kWarps][16][kDim + 8];  // a query's sums, its peak and its total

  // One query's peak over all the warps, and what that makes of each warp's weights.
  struct Shares {
    float peak;
    float of_warp[kWarps];
  };

  // Of the first `queries`. The whole block calls it.
  __device__ void gather(const Flash<kDim>& flash, uint32_t queries) {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float total = flash.softmax.total(side);
      if (lane / 4 + 8 * side >= queries) continue;
      auto* own = reinterpret_cast<float2*>(of_warp[threadIdx.x / 32][lane / 4 + 8 * side]);
#pragma unroll
      for (int i = 0; i < kDim / 8; ++i) {
        own[4 * i + lane % 4] = make_float2(flash.sums[4 * i + 2 * side], flash.sums[4 * i + 2 * side + 1]);
      }
      if (lane % 4 == 0) own[kPeak / 2] = make_float2(flash.softmax.peak[side], total);
    }
    __syncthreads();
  }

  __device__ Shares shares(uint32_t query, float least_peak = -INFINITY) const {
    Shares shares{least_peak, {}};
#pragma unroll
    for (uint32_t i = 0; i < kWarps; ++i) shares.peak = fmaxf(shares.peak, of_warp[i][query][kPeak]);
#pragma unroll
    for (uint32_t i = 0; i < kWarps; ++i) shares.of_warp[i] = exp2f(of_warp[i][query][kPeak] - shares.peak);
    return shares;
  }

  // A column of the sums, or kTotal, added to `sum`.
  __device__ float merged(const Shares& shares, uint32_t query, uint32_t column, float sum = 0) const {
#pragma unroll
    for (uint32_t i = 0; i < kWarps; ++i) sum = fmaf(shares.of_warp[i], of_warp[i][query][column], sum);
    return sum;
  }
};

// A block has two. The results take the place of the last tile.
template <int kDim>
union FlashStage {
  KvTile<kDim> tile;
  WarpResults<kDim> results;
};

// The whole block takes in the tiles from key `begin`, a multiple of their size, to `end`, each warp 16 keys of every
// one. Two groups of copies must be under way: the first tile's into `stage`, and the next into the other. fetch(tile)
// commits one more. Returns the last tile's stage, which is then free.
template <int kDim, typename Fetch>
__device__ inline uint32_t absorb_tiles(Flash<kDim>& flash, FlashStage<kDim>* stages, uint32_t stage, uint32_t begin,
                                        uint32_t end, float scale, Fetch fetch) {
#pragma unroll 1
  for (uint32_t origin = begin;; stage ^= 1) {
    wait_for_copies<1>();
    __syncthreads();
    flash.template absorb<16>(stages[stage].tile, origin, threadIdx.x / 32 * 16, scale);
    __syncthreads();
    if ((origin += KvTile<kDim>::kKeys) >= end) return stage;
    fetch(stages[stage].tile);
  }
}

}  // namespace tf::sdk::cuda
