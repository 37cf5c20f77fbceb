// Flash attention on wgmma. One thread feeds keys and values to shared memory through the copy engine, and each of the
// other warpgroups has 64 queries. The exponentials take nearly as long as the products, so they are hidden twice over:
// a warpgroup weighs one tile while the tensor cores sum its last, and the warpgroups take turns to queue products.
#include "plugins/radio/ops/attention/softmax.cuh"
#include "sdk/cuda/hopper.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kGroupQueries = 64;

template <int kDim_, int kGroups_ = 3, int kKeys_ = 112, int kSlab_ = 16, int kStages_ = 2, bool kTurns_ = true,
          bool kHeld_ = false, int kRescale_ = 0>
struct Config {
  static constexpr uint32_t kDim = kDim_, kGroups = kGroups_, kKeys = kKeys_, kSlab = kSlab_, kStages = kStages_;
  static constexpr bool kTurns = kTurns_, kHeld = kHeld_;
  static constexpr int kRescale = kRescale_;
  static constexpr uint32_t kThreads = (kGroups + 1) * kWarpgroup;
};

// Rows of one head, cut into slabs of columns that are each as wide as a swizzle.
template <typename C, uint32_t kRows>
struct alignas(kTileAlignment) Tile {
  static constexpr uint32_t kSlabs = divide_up(C::kDim, C::kSlab);
  static constexpr uint32_t kRowBytes = 2 * C::kSlab;
  uint16_t slabs[kSlabs][kRows][C::kSlab];

  __device__ void fetch(const CUtensorMap& map, Barrier& landed, uint32_t head, uint32_t first_row) {
    landed.arrive_expecting(sizeof(slabs));
#pragma unroll
    for (uint32_t slab = 0; slab < kSlabs; ++slab) load_box(slabs[slab], map, landed, slab * C::kSlab, head, first_row);
  }

  __device__ uint64_t descriptor() const { return tile_descriptor<kRowBytes>(slabs, sizeof(slabs[0])); }
  // What to add to that for columns, or rows, 16 * step and on.
  __device__ static constexpr uint32_t columns(uint32_t step) {
    return (16 * step / C::kSlab * sizeof(slabs[0]) + 16 * step % C::kSlab * 2) / 16;
  }
  __device__ static constexpr uint32_t rows(uint32_t step) { return step * kRowBytes; }
};

// Tile i of a sequence passes through stage i % kStages.
template <typename C>
struct Ring {
  Barrier full[C::kStages];
  Barrier empty[C::kStages];

  __device__ void init(uint32_t groups) {
    for (uint32_t stage = 0; stage < C::kStages; ++stage) {
      full[stage].init(1);
      empty[stage].init(groups * kWarpgroup / 32);
    }
  }
  __device__ Barrier& claim(uint32_t i) {
    empty[i % C::kStages].wait(i / C::kStages - 1);
    return full[i % C::kStages];
  }
  __device__ void await(uint32_t i) { full[i % C::kStages].wait(i / C::kStages); }
  __device__ void release(uint32_t i) {
    if (threadIdx.x % 32 == 0) empty[i % C::kStages].arrive();
  }
};

template <typename C>
struct Shared {
  Tile<C, kGroupQueries> queries[C::kGroups];
  Tile<C, C::kKeys> keys[C::kStages];
  Tile<C, C::kKeys> values[C::kStages];
  Barrier queries_landed[C::kGroups];
  Ring<C> key_ring;
  Ring<C> value_ring;
};

#if TF_HOPPER_CODE

// Keys go last tile first, which keeps the ragged one out of the loop.
template <typename C>
__device__ inline void feed(Shared<C>& shared, const CUtensorMap& query_map, const CUtensorMap& key_map,
                            const Attend& op, uint32_t first_row, uint32_t groups) {
  const uint32_t head = blockIdx.y;
  for (uint32_t group = 0; !C::kHeld && group < groups; ++group) {
    shared.queries[group].fetch(query_map, shared.queries_landed[group], head, first_row + group * kGroupQueries);
  }
  const uint32_t tiles = divide_up(op.keys, C::kKeys);
#pragma unroll 1
  for (uint32_t i = 0; i <= tiles; ++i) {
    if (i < tiles) {
      shared.keys[i % C::kStages].fetch(key_map, shared.key_ring.claim(i), op.heads + head, (tiles - 1 - i) * C::kKeys);
    }
    if (i > 0) {
      shared.values[(i - 1) % C::kStages].fetch(key_map, shared.value_ring.claim(i - 1), 2 * op.heads + head,
                                                (tiles - i) * C::kKeys);
    }
  }
}

template <typename C>
__device__ inline void attend(Shared<C>& shared, const Attend& op, float scale, uint32_t first_row, uint32_t group,
                              uint32_t groups) {
  using KeyTile = Tile<C, C::kKeys>;
  float scores[C::kKeys / 2];
  uint32_t weights[C::kKeys / 16][4];
  float sums[C::kDim / 2] = {};
  Softmax softmax;
  const uint32_t warp_row = first_row + group * kGroupQueries + threadIdx.x % kWarpgroup / 32 * 16;
  uint32_t held[C::kDim / 16][4];
  if constexpr (C::kHeld) load_queries(held, op, blockIdx.y, warp_row);

  const auto queue_scores = [&](uint32_t i) {
    const uint64_t queries = shared.queries[group].descriptor();
    const uint64_t keys = shared.keys[i % C::kStages].descriptor();
    wgmma_begin();
#pragma unroll
    for (uint32_t step = 0; step < C::kDim / 16; ++step) {
      if constexpr (C::kHeld) {
        wgmma(scores, held[step], keys + KeyTile::columns(step), step != 0);
      } else {
        wgmma(scores, queries + Tile<C, kGroupQueries>::columns(step), keys + KeyTile::columns(step), step != 0);
      }
    }
    wgmma_commit();
  };
  const auto queue_sums = [&](uint32_t i) {
    const uint64_t values = shared.values[i % C::kStages].descriptor();
    pin(sums);
    wgmma_begin();
#pragma unroll
    for (uint32_t step = 0; step < C::kKeys / 16; ++step)
      wgmma<true>(sums, weights[step], values + KeyTile::rows(step));
    wgmma_commit();
  };
  const auto pack = [&] {
    pack_weights(weights, scores);
#pragma unroll
    for (auto& step : weights) pin(step);
  };
  const bool turns = C::kTurns && groups > 1;
  const auto await_turn = [&] {
    if (turns) sync_named(1 + group, 2 * kWarpgroup);
  };
  const auto pass_turn = [&] {
    if (turns) arrive_named(group + 1 == groups ? 1 : 2 + group, 2 * kWarpgroup);
  };

  const uint32_t tiles = divide_up(op.keys, C::kKeys);
  if (group + 1 == groups) pass_turn();
  if constexpr (!C::kHeld) shared.queries_landed[group].wait(0);
  if constexpr (C::kRescale == 3) {
#pragma unroll 1
    for (uint32_t i = 0; i < tiles; ++i) {
      shared.key_ring.await(i);
      queue_scores(i);
      wgmma_wait<0>();
      pin(scores);
      shared.key_ring.release(i);
      if (i == 0) hide_keys_from(scores, op.keys - (tiles - 1) * C::kKeys);
      softmax.weigh(scores, scale);
      pack();
      softmax.rescale(sums);
      shared.value_ring.await(i);
      queue_sums(i);
      wgmma_wait<0>();
      pin(sums);
      shared.value_ring.release(i);
    }
    softmax.store(sums, op, blockIdx.y, warp_row);
    return;
  }
  shared.key_ring.await(0);
  queue_scores(0);
  wgmma_wait<0>();
  pin(scores);
  shared.key_ring.release(0);
  hide_keys_from(scores, op.keys - (tiles - 1) * C::kKeys);
  softmax.weigh(scores, scale);
  pack();
  shared.value_ring.await(0);

#pragma unroll 1
  for (uint32_t i = 1; i < tiles; ++i) {
    shared.key_ring.await(i);
    await_turn();
    queue_scores(i);
    if constexpr (C::kRescale == 1) softmax.rescale(sums);
    queue_sums(i - 1);
    pass_turn();
    wgmma_wait<1>();
    pin(scores);
    shared.key_ring.release(i);
    softmax.weigh(scores, scale);
    pin(scores);
    shared.value_ring.await(i);  // its branch also keeps ptxas from moving the next wait above the exponentials
    wgmma_wait<0>();
    pin(sums);
    shared.value_ring.release(i - 1);
    pack();
    if constexpr (C::kRescale == 0) softmax.rescale(sums);
    if constexpr (C::kRescale == 2) {
      if (__any_sync(kWholeWarp, softmax.shrink[0] != 1 || softmax.shrink[1] != 1)) softmax.rescale(sums);
    }
  }
  if constexpr (C::kRescale == 1) softmax.rescale(sums);
  queue_sums(tiles - 1);
  if (group == 0) await_turn();
  wgmma_wait<0>();
  pin(sums);
  softmax.store(sums, op, blockIdx.y, warp_row);
}

#endif

template <typename C>
__global__ void __launch_bounds__(C::kThreads, 1)
    hopper_attend_patches(const __grid_constant__ CUtensorMap query_map, const __grid_constant__ CUtensorMap key_map,
                          Attend op, float scale) {
#if TF_HOPPER_CODE
  auto& shared = aligned_shared<Shared<C>>();
  const uint32_t first_row = blockIdx.x * C::kGroups * kGroupQueries;
  const uint32_t groups = min(C::kGroups, divide_up(op.queries - first_row, kGroupQueries));
  if (threadIdx.x == 0) {
    for (Barrier& landed : shared.queries_landed) landed.init(1);
    shared.key_ring.init(groups);
    shared.value_ring.init(groups);
    publish_barriers();
  }
  __syncthreads();
  release_next_kernel();
  wait_for_inputs();

  const uint32_t role = warpgroup_index();
  if (role == 0) {
    shrink_registers<32>();
    if (threadIdx.x == 0) feed(shared, query_map, key_map, op, first_row, groups);
  } else {
    grow_registers<C::kGroups == 3 ? 160 : 232>();
    if (role <= groups) attend(shared, op, scale, first_row, role - 1, groups);
  }
#endif
}

template <typename C>
void launch_for(const Queue& queue, const Attend& op) {
  const uint64_t head_bytes = op.head_width * sizeof(uint16_t);
  const auto map = [&](uint32_t rows, uint32_t box_rows) {
    return tensor_map(op.qkv,
                      {{op.head_width, sizeof(uint16_t), C::kSlab},
                       {3 * op.heads, head_bytes, 1},
                       {rows, 3 * op.heads * head_bytes, box_rows}},
                      2 * C::kSlab);
  };
  launch<hopper_attend_patches<C>, C::kThreads, sizeof(Shared<C>) + kTileAlignment>(
      queue, dim3(divide_up(op.queries, C::kGroups * kGroupQueries), op.heads), map(op.queries, kGroupQueries),
      map(op.keys, C::kKeys), op, score_scale(op));
}

}  // namespace

void run_hopper(const Queue& queue, const Attend& op) {
  op.head_width <= 64 ? launch_for<Config<64>>(queue, op) : launch_for<Config<80>>(queue, op);
}

}  // namespace tf::radio::cuda
