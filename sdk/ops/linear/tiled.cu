// The portable GEMM of many rows. Within a slice every sum runs over the columns in order, whatever the tile.

#include "sdk/ops/linear/panel.cuh"

namespace tf::sdk::cuda {
namespace {

template <typename Weights, int kRowTiles, uint32_t kThreads>
__device__ inline void multiply_rows(const GemmArgs& linear, const ExpertTask& task, uint32_t* sources,
                                     const typename Weights::Table& table) {
  extern __shared__ uint4 shared[];
  using Block = Panel<Weights, kRowTiles, kThreads>;
  Block panel(linear, task, shared, sources);
  typename Block::Shares next;
  panel.fetch_weights(panel.begin, next);
  __syncthreads();
  wait_for_inputs();
#pragma unroll
  for (uint32_t i = 0; i < kPanelStages - 1; ++i) panel.fetch_inputs(panel.begin + i);

  const uint32_t lane = threadIdx.x % 32;
  float sums[kPanelTiles][kRowTiles][4] = {};
#pragma unroll 1
  for (uint32_t chunk = panel.begin; chunk < panel.end; ++chunk) {
    const typename Block::Shares shares = {next[0], next[1]};
    panel.fetch_weights(chunk + 1, next);
    wait_for_copies<kPanelStages - 2>();
    __syncthreads();
    panel.fetch_inputs(chunk + kPanelStages - 1);
    auto& inputs = panel.stage_of(chunk);
    multiply_chunk<Weights>(shares, table, sums, [&](int run, int row_tile) {
      return load_fragments(shared_address(inputs.at(lane % 8, 4 * run + lane / 8)) + row_tile * 1024);
    });
  }
  panel.store(sums);
}

// Several blocks fit an SM only where weights and sums leave the registers.
template <typename Weights>
constexpr int resident_panels(int row_tiles) {
  return row_tiles == 8 && Weights::kLoads == 1 && Weights::kEveryTile ? 2 : 1;
}

template <typename Weights, int kRowTiles, uint32_t kThreads>
__global__ void __launch_bounds__(kThreads, resident_panels<Weights>(kRowTiles) * 256 / kThreads)
    tiled_gemm(GemmArgs linear, uint32_t rows) {
  __shared__ typename Weights::Table table;
  __shared__ __align__(16) uint32_t sources[8 * kRowTiles];
  const ExpertTask task = begin_panel(linear, rows, 8 * kRowTiles, table);
  if (task.count == 0) return;
  if constexpr (kRowTiles == 8 && Weights::kEveryTile) {
    if (task.count <= 16) return multiply_rows<Weights, 2, kThreads>(linear, task, sources, table);
    if (task.count <= 32) return multiply_rows<Weights, 4, kThreads>(linear, task, sources, table);
    if (task.count <= 48) return multiply_rows<Weights, 6, kThreads>(linear, task, sources, table);
  }
  multiply_rows<Weights, kRowTiles, kThreads>(linear, task, sources, table);
}

// A warp takes one fragment.
__global__ void __launch_bounds__(128)
    add_slice_sums(GemmArgs linear, uint32_t rows, uint32_t parts, bool paired, float unit) {
  release_next_kernel();
  const uint32_t tile = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const float scale = linear.weights.scales[0] * unit;
  wait_for_inputs();
  float4 left[kMostSlices];
#pragma unroll
  for (uint32_t i = 0; i < kMostSlices; ++i) left[i] = i < parts ? slice_sum(linear, i, blockIdx.y, tile) : float4{};
  float sums[1][1][4] = {};
#pragma unroll
  for (uint32_t i = 0; i < kMostSlices; i += 2) add_two_slices(sums[0][0], left[i], left[i + 1], !paired);
  finish(linear, block_task(linear, rows, 8, blockIdx.y), tile, scale, sums);
}

template <typename Weights, int kRowTiles, uint32_t kThreads>
void launch_tiled(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  constexpr size_t kShared = kPanelStages * sizeof(StagedInputs<kRowTiles>);
  launch<tiled_gemm<Weights, kRowTiles, kThreads>, kThreads, kShared>(
      queue, panel_grid(linear, pass, kThreads, 8 * kRowTiles, slices), args_of(linear), pass.rows);
  if (slices > 1) add_slices(queue, linear, pass.rows, slices, false, Weights::kUnit);
}

}  // namespace

void add_slices(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t parts, bool paired, float unit) {
  launch<add_slice_sums, 128>(queue, dim3(linear.weights.tiles() / 4, divide_up(rows, 8)), args_of(linear), rows, parts,
                              paired, unit);
}

void tiled_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  static_assert(task_rows(Role::kPrefill) == 64);
  constexpr uint32_t kFewestWideBlocks = 128;  // fewer would leave SMs idle
  const bool routed = linear.groups.tasks != nullptr;
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    if constexpr (Weights::kEveryTile) {
      if (pass.role == Role::kDecode) return launch_tiled<Weights, 8, 128>(queue, linear, pass, slices);
    }
    // Wider formats leave no registers for the sums of 128 rows.
    if constexpr (Weights::kEveryTile && Weights::kBytes < 2048) {
      const uint32_t blocks = panel_grid(linear, pass, 256, 128, slices).x * slices * (pass.rows / 128);
      if (!routed && blocks >= kFewestWideBlocks) return launch_tiled<Weights, 16, 256>(queue, linear, pass, slices);
    }
    launch_tiled<Weights, 8, 256>(queue, linear, pass, slices);
  });
}

}  // namespace tf::sdk::cuda
