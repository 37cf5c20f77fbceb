// A wide round's dense GEMMs on Hopper's warpgroups: weights are unpacked into registers while the tensor cores
// multiply those before them. A wgmma sums 16 columns exactly as an mma does, so the bits are tiled_gemm's.
#include "sdk/cuda/hopper.cuh"
#include "sdk/ops/linear/panel.cuh"

namespace tf::sdk::cuda {
namespace {

// Blocks are small and have one slice each, so that small weights still fill the card.
struct OneSlice {
  static constexpr uint32_t kThreads = kWarpgroup;
  static constexpr int kTiles = kPanelTiles;
};

// A block has all the slices of its weights, and their sums never travel.
struct AllSlices {
  static constexpr uint32_t kThreads = 3 * kWarpgroup;
  static constexpr int kTiles = 1;
};

template <typename Weights, typename Shape, int kRowTiles>
using PanelOf = Panel<Weights, kRowTiles, Shape::kThreads, Shape::kTiles>;

#if TF_HOPPER_CODE
template <typename Weights, typename Shape, int kRowTiles>
__device__ __forceinline__ void multiply_rows(const GemmArgs& linear, const ExpertTask& task, uint32_t own_slices,
                                              uint32_t* sources, const typename Weights::Table& table) {
  constexpr int kTiles = Shape::kTiles;
  using Block = PanelOf<Weights, Shape, kRowTiles>;
  Block panel(linear, task, &aligned_shared<uint4>(), sources);
  typename Block::Shares next;
  panel.fetch_weights(panel.begin, next);
  __syncthreads();
  wait_for_inputs();
  panel.fetch_inputs(panel.begin);
  panel.fetch_inputs(panel.begin + 1);
  wait_for_copies<1>();
  publish_shared_stores();
  __syncthreads();

  const auto add_chunks = [&](float(&sums)[kTiles][4 * kRowTiles], uint32_t begin, uint32_t end) {
#pragma unroll 1
    for (uint32_t chunk = begin; chunk < end; ++chunk) {
      typename Block::Shares shares;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) shares[tile] = next[tile];
      panel.fetch_weights(chunk + 1, next);
      const uint64_t inputs = tile_descriptor<128>(&panel.stage_of(chunk));
#pragma unroll
      for (int step = 0; step < 4 * kTiles; ++step) {
        const int run = step / kTiles;
        const int tile = step % kTiles;
        const uint4 even = typename Weights::Row(shares[tile], 0, table).run(run);
        const uint4 odd = typename Weights::Row(shares[tile], 1, table).run(run);
        uint32_t low[4] = {even.x, odd.x, even.y, odd.y};
        uint32_t high[4] = {even.z, odd.z, even.w, odd.w};
        const uint64_t at = inputs + (run / 2 * Block::Stage::kRows * 128 + run % 2 * 64) / 16;
        pin(low);
        pin(high);
        wgmma_begin();
        wgmma(sums[tile], low, at);
        wgmma(sums[tile], high, at + 2);
        wgmma_commit();
        wgmma_wait<1>();
        // The chunk before is done with, so one barrier frees its stage and publishes the next chunk's.
        if (step == 1) {
          wait_for_copies<0>();
          publish_shared_stores();
          __syncthreads();
        }
        if (step == 2) panel.fetch_inputs(chunk + 2);
      }
    }
    wgmma_wait<0>();
#pragma unroll
    for (auto& tile : sums) pin(tile);
  };

  float sums[kTiles][4 * kRowTiles] = {};
  if constexpr (std::is_same_v<Shape, OneSlice>) {
    add_chunks(sums, panel.begin, panel.end);
  } else {
    // The registers have room for one slice's sums.
    float* earlier = reinterpret_cast<float*>(&panel.stage_of(0) + kPanelStages) + threadIdx.x;
#pragma unroll 1
    for (uint32_t slice = 0;; ++slice) {
      add_chunks(sums, panel.end * slice / own_slices, panel.end * (slice + 1) / own_slices);
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) sums[0][i] += slice > 0 ? earlier[i * Shape::kThreads] : 0;
      if (slice + 1 == own_slices) break;
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) earlier[i * Shape::kThreads] = sums[0][i];
#pragma unroll
      for (float& sum : sums[0]) sum = 0;
    }
  }
  panel.store(reinterpret_cast<float(&)[kTiles][kRowTiles][4]>(sums));
}
#endif

template <typename Weights, typename Shape, int kRowTiles>
__global__ void __launch_bounds__(Shape::kThreads, 3 * kWarpgroup / Shape::kThreads)
    hopper_gemm(GemmArgs linear, uint32_t rows, uint32_t own_slices) {
#if TF_HOPPER_CODE
  __shared__ typename Weights::Table table;
  __shared__ __align__(16) uint32_t sources[PanelOf<Weights, Shape, kRowTiles>::kSources];
  const ExpertTask task = begin_panel(linear, rows, 8 * kRowTiles, table);
  multiply_rows<Weights, Shape, kRowTiles>(linear, task, own_slices, sources, table);
#endif
}

template <typename Weights, typename Shape, int kRowTiles>
void launch_hopper(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  constexpr bool kApart = std::is_same_v<Shape, OneSlice>;
  const uint32_t apart = kApart ? slices : 1;
  const dim3 grid(divide_up(linear.weights.tiles(), Shape::kThreads / 32 * Shape::kTiles),
                  divide_up(pass.rows, 8 * kRowTiles), apart);
  constexpr size_t kShared = kPanelStages * sizeof(StagedInputs<kRowTiles>) +
                             (kApart ? 0 : kRowTiles * Shape::kThreads * sizeof(float4)) + kTileAlignment;
  launch<hopper_gemm<Weights, Shape, kRowTiles>, Shape::kThreads, kShared>(queue, grid, args_of(linear), pass.rows,
                                                                           slices / apart);
  if (apart > 1) add_slices(queue, linear, pass.rows, slices, Weights::kUnit);
}

}  // namespace

void hopper_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  // Only a head is large enough to have one slice.
  if (pass.role == Role::kPrefill || (slices == 1 && pass.rows > 64)) return persistent_linear(queue, linear, pass);
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    if constexpr (Weights::kEveryTile && Weights::kLoads < 8) {
      constexpr uint32_t kFewestTiles = 1024;  // for AllSlices to make enough blocks
      if (linear.weights.tiles() >= kFewestTiles && pass.rows > 64)
        return launch_hopper<Weights, AllSlices, 16>(queue, linear, pass, slices);
      (pass.rows > 32 ? launch_hopper<Weights, OneSlice, 8> : launch_hopper<Weights, OneSlice, 4>)(queue, linear, pass,
                                                                                                   slices);
    }
  });
}

}  // namespace tf::sdk::cuda
