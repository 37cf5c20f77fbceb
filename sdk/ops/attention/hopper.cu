// A prefill's attention on wgmma. One warpgroup copies pages to shared memory, and three have 64 queries each, so that
// the tensor cores have two others' products while one weighs its scores. Tiles and sums are attend_prompt's.
#include "sdk/cuda/hopper.cuh"
#include "sdk/ops/attention/prompt.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kQueryWarps = 12;
constexpr uint32_t kThreads = kWarpgroup + 32 * kQueryWarps;
constexpr uint32_t kStages = 4;
constexpr uint32_t kKeys = kPageTokens;
constexpr uint32_t kSlab = 64;  // columns: the width of wgmma's swizzle

using Queries = PromptQueries<kQueryWarps>;
using PageRing = StageRing<kStages>;

template <int kDim>
struct Shared {
  struct Page {
    uint4 keys[kDim / kSlab][kKeys][8];
    uint4 values[kDim / kSlab][kKeys][8];
  } pages[kStages];
  PageRing ring;
};

#if TF_HOPPER_CODE
// Tokens outside the queries' keys may be another stream's leftovers, NaN included, so they are read as zeros. The copy
// engine could not do that.
template <int kDim>
__device__ inline void feed(Shared<kDim>& shared, const KvCache& cache, const Queries& queries) {
  constexpr uint32_t kSegments = kDim / 8;
  constexpr uint32_t kRowsAtOnce = kWarpgroup / kSegments;
  const uint32_t begin = queries.first_key();
  const uint32_t end = queries.end_key();
  const uint32_t row = threadIdx.x / kSegments;
  const uint32_t slab = threadIdx.x % kSegments / 8;
  const uint32_t swizzled = (threadIdx.x ^ row) % 8;
  PageRing::Place place;
#pragma unroll 1
  for (uint32_t origin = begin - begin % kKeys; origin < end; origin += kKeys, place.advance()) {
    const uint4* from = reinterpret_cast<const uint4*>(cache.page(queries.lane, origin / kKeys, blockIdx.x));
    Barrier& full = shared.ring.claim(place);
    auto& page = shared.pages[place.stage];
#pragma unroll
    for (uint32_t i = 0; i < kKeys; i += kRowsAtOnce) {
      const bool present = origin + row + i - begin < end - begin;
      copy_async(&page.keys[slab][row + i][swizzled], from + threadIdx.x + i * kSegments, present);
      copy_async(&page.values[slab][row + i][swizzled], from + threadIdx.x + (kKeys + i) * kSegments, present);
    }
    full.arrive_after_copies();
  }
  queries.clear_padding();
  commit_copies();
  wait_for_copies<0>();
}

template <int kDim>
__device__ inline void attend(Shared<kDim>& shared, const Queries& queries, float scale, uint32_t zero) {
  constexpr uint32_t kSlabBytes = kKeys * kSlab * sizeof(uint16_t);
  const uint32_t warp = (threadIdx.x - kWarpgroup) / 32;
  Flash<kDim> flash;
  queries.load(flash, warp);
  PageRing::Place place;
  const uint32_t end = queries.end_key();
#pragma unroll 1
  for (uint32_t origin = queries.first_key() / kKeys * kKeys; origin < end; origin += kKeys, place.advance()) {
    const uint64_t keys = tile_descriptor<128>(shared.pages[place.stage].keys);
    const uint64_t values = tile_descriptor<128>(shared.pages[place.stage].values, kSlabBytes);
    shared.ring.await(place);
    publish_shared_stores();
    float scores[kKeys / 2];
    wgmma_begin();
#pragma unroll
    for (int step = 0; step < kDim / 16; ++step) {
      wgmma(scores, flash.query[step], keys + (step / 4 * kSlabBytes + step % 4 * 32) / 16, step > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin(scores);
    // ptxas 13.0 takes a wgmma's registers for free after it, unless the loop changes them.
#pragma unroll
    for (int i = 0; i < kDim / 4; ++i) flash.query[i / 4][i % 4] ^= zero;

    uint32_t weights[kKeys / 16][4];
    flash.template weigh<kKeys>(scores, origin, scale, weights);
    pin(flash.sums);
#pragma unroll
    for (auto& step : weights) pin(step);
    wgmma_begin();
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) wgmma<true>(flash.sums, weights[step], values + step * 128);
    wgmma_commit();
    wgmma_wait<0>();
    pin(flash.sums);
    shared.ring.release(place.stage);
  }
  queries.store(flash, warp);
}
#endif

template <int kDim>
__global__ void __launch_bounds__(kThreads, 1)
    hopper_attend_prompt(const __grid_constant__ Attend op, Pass pass, float scale, uint32_t zero) {
#if TF_HOPPER_CODE
  auto& shared = aligned_shared<Shared<kDim>>();
  const Queries queries(op, pass);
  if (queries.empty()) return;
  if (threadIdx.x == 0) {
    shared.ring.init(kWarpgroup, kQueryWarps);
    publish_barriers();
  }
  __syncthreads();
  wait_for_inputs();
  if (warpgroup_index() == 0) {
    shrink_registers<32>();
    feed(shared, op.cache, queries);
  } else {
    grow_registers<160>();
    attend(shared, queries, scale, zero);
  }
#endif
}

template <int kDim>
void launch_for(const Queue& queue, const Pass& pass, const Attend& op) {
  launch<hopper_attend_prompt<kDim>, kThreads, sizeof(Shared<kDim>) + kTileAlignment>(queue, Queries::grid(op, pass),
                                                                                      op, pass, op.scale * kLog2E, 0U);
}

}  // namespace

void hopper_attend(const Queue& queue, const Pass& pass, const Attend& op) {
  (op.cache.head_dim == 64 ? launch_for<64> : launch_for<128>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
