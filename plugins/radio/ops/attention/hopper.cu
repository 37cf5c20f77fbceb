// Flash attention on wgmma. One thread feeds keys and values to shared memory through the copy engine, and each of the
// other warpgroups has 64 queries. The exponentials take nearly as long as the products, so they are hidden twice over:
// a warpgroup weighs one tile while the tensor cores sum its last, and the warpgroups take turns to queue products.
#include "plugins/radio/ops/attention/softmax.cuh"
#include "sdk/cuda/hopper.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kGroups = 3;
constexpr uint32_t kGroupQueries = 64;
constexpr uint32_t kThreads = (kGroups + 1) * kWarpgroup;
constexpr uint32_t kKeys = 112;  // a tile of 128 would not fit a thread's 160 registers
constexpr uint32_t kStages = 2;
constexpr uint32_t kSlab = 16;  // columns: one product's terms, and the widest swizzle that divides 80

// Rows of one head, cut into slabs of columns.
template <uint32_t kDim, uint32_t kRows>
struct alignas(kTileAlignment) Tile {
  uint16_t slabs[kDim / kSlab][kRows][kSlab];

  __device__ void fetch(const CUtensorMap& map, Barrier& landed, uint32_t head, uint32_t first_row) {
    landed.arrive_expecting(sizeof(slabs));
#pragma unroll
    for (uint32_t slab = 0; slab < kDim / kSlab; ++slab) {
      load_box(slabs[slab], map, landed, slab * kSlab, head, first_row);
    }
  }

  __device__ uint64_t descriptor() const { return tile_descriptor<sizeof(slabs[0][0])>(slabs, sizeof(slabs[0])); }
  // What to add to that for columns, or rows, 16 * step and on.
  __device__ static constexpr uint32_t columns(uint32_t step) { return step * sizeof(slabs[0]) / 16; }
  __device__ static constexpr uint32_t rows(uint32_t step) { return step * sizeof(slabs[0][0]); }
};

// Tile i of a sequence passes through stage i % kStages.
struct Ring {
  Barrier full[kStages];
  Barrier empty[kStages];

  __device__ void init(uint32_t groups) {
    for (uint32_t stage = 0; stage < kStages; ++stage) {
      full[stage].init(1);
      empty[stage].init(groups * kWarpgroup / 32);
    }
  }
  __device__ Barrier& claim(uint32_t i) {
    empty[i % kStages].wait(i / kStages - 1);
    return full[i % kStages];
  }
  __device__ void await(uint32_t i) { full[i % kStages].wait(i / kStages); }
  __device__ void release(uint32_t i) {
    if (threadIdx.x % 32 == 0) empty[i % kStages].arrive();
  }
};

template <uint32_t kDim>
struct Shared {
  Tile<kDim, kGroupQueries> queries[kGroups];
  Tile<kDim, kKeys> keys[kStages];
  Tile<kDim, kKeys> values[kStages];
  Barrier queries_landed[kGroups];
  Ring key_ring;
  Ring value_ring;
};

#if TF_HOPPER_CODE

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Keys go last tile first, which keeps the ragged one out of the loop.
template <uint32_t kDim>
__device__ inline void feed(Shared<kDim>& shared, const CUtensorMap& query_map, const CUtensorMap& key_map,
                            const Attend& op, uint32_t first_row, uint32_t groups) {
  const uint32_t head = blockIdx.y;
  for (uint32_t group = 0; group < groups; ++group) {
    shared.queries[group].fetch(query_map, shared.queries_landed[group], head, first_row + group * kGroupQueries);
  }
  const uint32_t tiles = divide_up(op.keys, kKeys);
#pragma unroll 1
  for (uint32_t i = 0; i <= tiles; ++i) {
    if (i < tiles) {
      shared.keys[i % kStages].fetch(key_map, shared.key_ring.claim(i), op.heads + head, (tiles - 1 - i) * kKeys);
    }
    if (i > 0) {
      shared.values[(i - 1) % kStages].fetch(key_map, shared.value_ring.claim(i - 1), 2 * op.heads + head,
                                             (tiles - i) * kKeys);
    }
  }
}

template <uint32_t kDim>
__device__ inline void attend(Shared<kDim>& shared, const Attend& op, float scale, uint32_t first_row, uint32_t group,
                              uint32_t groups) {
  using KeyTile = Tile<kDim, kKeys>;
  float scores[kKeys / 2];
  uint32_t weights[kKeys / 16][4];
  float sums[kDim / 2] = {};
  OnlineSoftmax softmax;

  const auto queue_scores = [&](uint32_t i) {
    const uint64_t queries = shared.queries[group].descriptor();
    const uint64_t keys = shared.keys[i % kStages].descriptor();
    wgmma_begin();
#pragma unroll
    for (uint32_t step = 0; step < kDim / 16; ++step) {
      wgmma(scores, queries + Tile<kDim, kGroupQueries>::columns(step), keys + KeyTile::columns(step), step != 0);
    }
    wgmma_commit();
  };
  const auto queue_sums = [&](uint32_t i) {
    const uint64_t values = shared.values[i % kStages].descriptor();
    pin(sums);
    wgmma_begin();
#pragma unroll
    for (uint32_t step = 0; step < kKeys / 16; ++step) {
      wgmma<true>(sums, weights[step], values + KeyTile::rows(step));
    }
    wgmma_commit();
  };
  const auto pack = [&] {
    pack_weights(weights, scores);
#pragma unroll
    for (auto& step : weights) pin(step);
  };
  const auto await_turn = [&] {
    if (groups > 1) sync_named(1 + group, 2 * kWarpgroup);
  };
  const auto pass_turn = [&] {
    if (groups > 1) arrive_named(group + 1 == groups ? 1 : 2 + group, 2 * kWarpgroup);
  };

  const uint32_t tiles = divide_up(op.keys, kKeys);
  if (group + 1 == groups) pass_turn();
  shared.queries_landed[group].wait(0);
  shared.key_ring.await(0);
  queue_scores(0);
  wgmma_wait<0>();
  pin(scores);
  shared.key_ring.release(0);
  hide_keys_from(scores, op.keys - (tiles - 1) * kKeys);
  softmax.weigh(scores, scale);
  pack();
  shared.value_ring.await(0);

#pragma unroll 1
  for (uint32_t i = 1; i < tiles; ++i) {
    shared.key_ring.await(i);
    await_turn();
    queue_scores(i);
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
    softmax.rescale(sums);
  }
  queue_sums(tiles - 1);
  if (group == 0) await_turn();
  wgmma_wait<0>();
  pin(sums);
  store(softmax, sums, op, blockIdx.y, first_row + group * kGroupQueries + threadIdx.x % kWarpgroup / 32 * 16);
}

#endif

template <uint32_t kDim>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_attend_patches(const __grid_constant__ CUtensorMap query_map, const __grid_constant__ CUtensorMap key_map,
                          Attend op, float scale) {
#if TF_HOPPER_CODE
  auto& shared = aligned_shared<Shared<kDim>>();
  const uint32_t first_row = blockIdx.x * kGroups * kGroupQueries;
  const uint32_t groups = min(kGroups, divide_up(op.queries - first_row, kGroupQueries));
  if (threadIdx.x == 0) {
    for (Barrier& landed : shared.queries_landed) landed.init(1);
    shared.key_ring.init(groups);
    shared.value_ring.init(groups);
    publish_barriers();
    prefetch_map(query_map);
    prefetch_map(key_map);
  }
  __syncthreads();
  release_next_kernel();
  wait_for_inputs();

  const uint32_t role = warpgroup_index();
  if (role == 0) {
    shrink_registers<32>();
    if (threadIdx.x == 0) feed(shared, query_map, key_map, op, first_row, groups);
  } else {
    grow_registers<160>();
    if (role <= groups) attend(shared, op, scale, first_row, role - 1, groups);
  }
#endif
}

template <uint32_t kDim>
void launch_for(const Queue& queue, const Attend& op) {
  const uint64_t head_bytes = op.head_width * sizeof(uint16_t);
  const auto map = [&](uint32_t rows, uint32_t box_rows) {
    return tensor_map(op.qkv,
                      {{op.head_width, sizeof(uint16_t), kSlab},
                       {3 * op.heads, head_bytes, 1},
                       {rows, 3 * op.heads * head_bytes, box_rows}},
                      2 * kSlab);
  };
  launch<hopper_attend_patches<kDim>, kThreads, sizeof(Shared<kDim>) + kTileAlignment>(
      queue, dim3(divide_up(op.queries, kGroups * kGroupQueries), op.heads), map(op.queries, kGroupQueries),
      map(op.keys, kKeys), op, score_scale(op));
}

}  // namespace

void run_hopper(const Queue& queue, const Attend& op) {
  op.head_width <= 64 ? launch_for<64>(queue, op) : launch_for<80>(queue, op);
}

}  // namespace tf::radio::cuda
