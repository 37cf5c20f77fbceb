// A prefill's attention on wgmma, with attend_prompt's tiles and sums. A block stays on its SM and takes one set of
// queries after another. Two warps feed keys and values through the copy engine, and two warpgroups have 64 queries
// each. The softmax is hidden twice over: a warpgroup weighs one tile while the tensor cores sum its last, and the
// warpgroups take turns to queue products.
#include <algorithm>

#include "sdk/cuda/hopper.cuh"
#include "sdk/ops/attention/prompt.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kGroups = 2;
constexpr uint32_t kGroupQueries = 64;
constexpr uint32_t kThreads = (1 + kGroups) * kWarpgroup;
constexpr uint32_t kSlab = 64;  // columns: the width of wgmma's swizzle
// Named barriers, one of each kind for each warpgroup.
constexpr uint32_t kTurn = 1;
constexpr uint32_t kQueriesStored = kTurn + kGroups;

using Queries = PromptQueries<kGroups * kGroupQueries / 16>;

// Rows of one head, cut into slabs of columns and swizzled.
template <int kDim, uint32_t kRows>
struct Tile {
  uint4 slabs[kDim / kSlab][kRows][8];

  __device__ uint4* at(uint32_t row, uint32_t segment) { return &slabs[segment / 8][row][(segment ^ row) % 8]; }
  // What to add to a descriptor for columns, or rows, 16 * step and on.
  __device__ static constexpr uint32_t columns(uint32_t step) { return step / 4 * kRows * 8 + step % 4 * 2; }
  __device__ static constexpr uint32_t rows(uint32_t step) { return step * 16 * 8; }
};

template <int kDim>
struct Shared {
  static constexpr uint32_t kKeys = prompt_tile_keys(kDim);
  static constexpr uint32_t kStages = kDim > 128 ? 2 : 3;
  using QueryTile = Tile<kDim, kGroupQueries>;
  using KeyTile = Tile<kDim, kKeys>;
  using Ring = StageRing<kStages>;

  QueryTile queries[kGroups];
  KeyTile keys[kStages];
  KeyTile values[kStages];
  Ring key_ring;
  Ring value_ring;
  Barrier ragged_landed;
};

#if TF_HOPPER_CODE
// The sets come longest first, and are dealt to the blocks back and forth, which evens out their work.
template <typename Use>
__device__ inline void for_each_set(const Attend& op, const Pass& pass, uint32_t sets, Use use) {
#pragma unroll 1
  for (uint32_t round = 0;; ++round) {
    const uint32_t set = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    if (set >= sets) return;
    const Queries queries(op, pass, set % op.cache.kv_heads, (sets - 1 - set) / op.cache.kv_heads);
    if (!queries.empty()) use(queries);
  }
}

// One warp's work on the keys, or on the values.
template <int kDim>
struct Feeder {
  static constexpr uint32_t kKeys = Shared<kDim>::kKeys;
  static constexpr uint32_t kPages = kKeys / kPageTokens;

  Shared<kDim>& shared;
  const bool of_values;
  typename Shared<kDim>::Ring::Place place{};
  uint32_t ragged_tiles = 0;

  // Tokens outside the queries' keys may be another stream's leftovers, NaN included. Their scores are never used, but
  // their values must be zeros. A page with none of the keys may not exist, and its neighbour stands in.
  __device__ void feed(const CUtensorMap& map, const KvCache& cache, const Queries& queries) {
    const uint32_t lane = threadIdx.x % 32;
    const uint32_t begin = queries.first_key();
    const uint32_t end = queries.end_key();
    const uint32_t first_row = (2 * queries.kv_head + of_values) * kPageTokens;
    auto& ring = of_values ? shared.value_ring : shared.key_ring;
#pragma unroll 1
    for (uint32_t origin = begin - begin % kKeys; origin < end; origin += kKeys, place.advance()) {
      uint32_t pages[kPages];
#pragma unroll
      for (uint32_t i = 0; i < kPages; ++i) {
        pages[i] = cache.pages.number(queries.lane, min(max(origin + i * kPageTokens, begin), end - 1) / kPageTokens);
      }
      auto& tile = (of_values ? shared.values : shared.keys)[place.stage];
      const bool ragged = of_values && (origin < begin || origin + kKeys > end);
      Barrier& full = ring.claim(place);
      __syncwarp();
      if (lane == 0) {
        Barrier& landed = ragged ? shared.ragged_landed : full;
        landed.arrive_expecting(sizeof(tile));
#pragma unroll
        for (uint32_t i = 0; i < kPages * kDim / kSlab; ++i) {
          load_box(tile.slabs[i / kPages][i % kPages * kPageTokens], map, landed, i / kPages * kSlab, first_row,
                   pages[i % kPages]);
        }
      }
      if (!ragged) continue;
      shared.ragged_landed.wait(ragged_tiles++);
#pragma unroll 4
      for (uint32_t row = lane / 8; row < kKeys; row += 4) {
        if (origin + row - begin < end - begin) continue;
#pragma unroll
        for (auto& slab : tile.slabs) slab[row][lane % 8] = {};
      }
      publish_shared_stores();
      __syncwarp();
      if (lane == 0) full.arrive();
    }
  }
};

// By the first warpgroup. The keys' warp is a few tiles ahead of the products, which is the time to fetch to L2 what
// those read before their first tile and after their last.
template <int kDim>
__device__ inline void feed(Shared<kDim>& shared, const CUtensorMap& map, const Attend& op, const Pass& pass,
                            uint32_t sets) {
  const uint32_t warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);
  Feeder<kDim> feeder{shared, warp == 1};
  bool first = true;
  for_each_set(op, pass, sets, [&](const Queries& queries) {
    const auto prefetch = [&](uint32_t column) {
#pragma unroll 1
      for (uint32_t i = threadIdx.x; i < kGroups * kGroupQueries; i += 32) {
        prefetch_l2(queries.query(i) + column, kDim * sizeof(float));
      }
    };
    if (warp == 0 && !first) prefetch(0);
    if (warp < 2) feeder.feed(map, op.cache, queries);
    if (warp == 0 && op.gated) prefetch(kDim);
    queries.clear_padding();
    first = false;
  });
}

// Each warp rounds its own 16 queries.
template <int kDim>
__device__ inline void stage_queries(Tile<kDim, kGroupQueries>& tile, const Queries& queries, uint32_t warp) {
  constexpr uint32_t kQuads = kDim / 4;
  const uint32_t lane = threadIdx.x % 32;
  const auto own = reinterpret_cast<uintptr_t>(queries.query(16 * warp + lane % 16));
  float4 quads[16 * kQuads / 32];
#pragma unroll
  for (uint32_t i = 0; i < 16 * kQuads; i += 32) {
    const auto* query = reinterpret_cast<const float4*>(__shfl_sync(kWholeWarp, own, (i + lane) / kQuads));
    quads[i / 32] = __ldcg(query + (i + lane) % kQuads);
  }
#pragma unroll
  for (uint32_t i = 0; i < 16 * kQuads; i += 32) {
    const float4 quad = quads[i / 32];
    uint4* segment = tile.at(warp % 4 * 16 + (i + lane) / kQuads, (i + lane) % kQuads / 2);
    reinterpret_cast<uint2*>(segment)[lane % 2] = {pack_bf16(quad.x, quad.y), pack_bf16(quad.z, quad.w)};
  }
  publish_shared_stores();
}

template <int kDim>
__device__ inline void attend(Shared<kDim>& shared, const Attend& op, const Pass& pass, uint32_t sets, float scale,
                              uint32_t group) {
  using QueryTile = typename Shared<kDim>::QueryTile;
  using KeyTile = typename Shared<kDim>::KeyTile;
  constexpr uint32_t kKeys = Shared<kDim>::kKeys;
  const uint32_t warp = threadIdx.x / 32 - kWarpgroup / 32;
  typename Shared<kDim>::Ring::Place key_place;
  typename Shared<kDim>::Ring::Place value_place;
  const auto await_turn = [&] { sync_named(kTurn + group, 2 * kWarpgroup); };
  const auto pass_turn = [&] { arrive_named(kTurn + (group + 1) % kGroups, 2 * kWarpgroup); };

  if (group == kGroups - 1) pass_turn();
  for_each_set(op, pass, sets, [&](const Queries& queries) {
    // All four warps were done with the last set's queries when they had their last turn.
    stage_queries(shared.queries[group], queries, warp);
    sync_named(kQueriesStored + group, kWarpgroup);
    Flash<kDim> flash;
    queries.set_keys(flash, warp);
    float scores[kKeys / 2];
    uint32_t weights[kKeys / 16][4];

    const auto queue_scores = [&] {
      const uint64_t own = tile_descriptor<128>(&shared.queries[group]);
      const uint64_t keys = tile_descriptor<128>(&shared.keys[key_place.stage]);
      shared.key_ring.await(key_place);
      await_turn();
      wgmma_begin();
#pragma unroll
      for (uint32_t step = 0; step < kDim / 16; ++step) {
        wgmma(scores, own + QueryTile::columns(step), keys + KeyTile::columns(step), step > 0);
      }
      wgmma_commit();
    };
    const auto weigh = [&](uint32_t origin) {
      pin(scores);
      shared.key_ring.release(key_place.stage);
      key_place.advance();
      flash.hide_unseen(scores, origin);
      flash.softmax.weigh(scores, scale);
      pin(scores);
    };
    const auto pack = [&] {
      pack_weights(weights, scores);
#pragma unroll
      for (auto& step : weights) pin(step);
    };
    const auto queue_sums = [&] {
      const uint64_t values = tile_descriptor<128>(&shared.values[value_place.stage], sizeof(KeyTile::slabs[0]));
      shared.value_ring.await(value_place);
      wgmma_begin();
#pragma unroll
      for (uint32_t step = 0; step < kKeys / 16; ++step) {
        wgmma<true>(flash.sums, weights[step], values + KeyTile::rows(step));
      }
      wgmma_commit();
      pass_turn();
    };
    const auto finish_sums = [&] {
      wgmma_wait<0>();
      pin(flash.sums);
      shared.value_ring.release(value_place.stage);
      value_place.advance();
    };

    const uint32_t first_origin = queries.first_key() / kKeys * kKeys;
    const uint32_t end = queries.end_key();
    queue_scores();
    pass_turn();
    wgmma_wait<0>();
    weigh(first_origin);
    pack();
    pin(flash.sums);
#pragma unroll 1
    for (uint32_t origin = first_origin + kKeys; origin < end; origin += kKeys) {
      queue_scores();
      queue_sums();
      wgmma_wait<1>();
      weigh(origin);
      // This returns at once, but its branch keeps ptxas from moving the next wait above the exponentials.
      shared.value_ring.await(value_place);
      finish_sums();
      pack();
      flash.rescale();
      pin(flash.sums);
    }
    await_turn();
    queue_sums();
    finish_sums();
    queries.store(flash, warp);
  });
  if (group == 0) await_turn();
}
#endif

template <int kDim>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_attend_prompt(const __grid_constant__ CUtensorMap map, const __grid_constant__ Attend op,
                         const __grid_constant__ Pass pass, uint32_t sets, float scale) {
#if TF_HOPPER_CODE
  auto& shared = aligned_shared<Shared<kDim>>();
  if (threadIdx.x == 0) {
    shared.key_ring.init(1, kGroups * kWarpgroup / 32);
    shared.value_ring.init(1, kGroups * kWarpgroup / 32);
    shared.ragged_landed.init(1);
    publish_barriers();
  }
  __syncthreads();
  wait_for_inputs();
  const uint32_t role = warpgroup_index();
  if (role == 0) {
    shrink_registers<40>();
    feed(shared, map, op, pass, sets);
  } else {
    grow_registers<232>();
    attend(shared, op, pass, sets, scale, role - 1);
  }
#endif
}

template <int kDim>
void launch_for(const Queue& queue, const Pass& pass, const Attend& op) {
  constexpr uint64_t kAnyPages = INT32_MAX;  // only the page table knows which exist
  const KvCache& cache = op.cache;
  const CUtensorMap map = tensor_map(cache.pages.data,
                                     {{kDim, sizeof(uint16_t), kSlab},
                                      {2 * cache.kv_heads * kPageTokens, kDim * sizeof(uint16_t), kPageTokens},
                                      {kAnyPages, cache.pages.page_values * sizeof(uint16_t), 1}},
                                     kSlab * sizeof(uint16_t));
  const uint32_t sets = cache.kv_heads * Queries::tiles(op, pass);
  launch<hopper_attend_prompt<kDim>, kThreads, sizeof(Shared<kDim>) + kTileAlignment>(
      queue, std::min(sets, card_attribute(cudaDevAttrMultiProcessorCount)), map, op, pass, sets, op.scale * kLog2E);
}

}  // namespace

void hopper_attend(const Queue& queue, const Pass& pass, const Attend& op) {
  const uint32_t head_dim = op.cache.head_dim;
  (head_dim == 64 ? launch_for<64> : head_dim == 128 ? launch_for<128> : launch_for<256>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
