// The decode product. It is bound by memory, so each warp streams its own weights through a ring in shared memory,
// starting before its inputs exist. A block's warps each sum one slice of the columns; the slices are then added in
// order. How many tiles and rows a warp takes follows the row count, and changes no sum.
#include <algorithm>
#include <bit>
#include <type_traits>

#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kMostWarps = 8;

// One warp's shared memory.
template <typename Weights, int kTiles, int kRowTiles>
union WarpSpace {
  // About 9 KB, so that a block of 8 warps stays under the 99 KiB of consumer cards.
  static constexpr uint32_t kAhead = std::clamp<uint32_t>(9000 / (kTiles * sizeof(StagedChunk<Weights>)), 1, 4);
  StagedChunk<Weights> ring[kAhead][kTiles];
  float4 sums[kTiles][kRowTiles][32];
};

// Caps the registers, so that the narrow variants leave room for many warps.
template <typename Weights>
constexpr int resident_blocks(int fragments) {
  if (Weights::kLoads == 8 || !Weights::kEveryTile || fragments == 8) return 1;
  if (fragments == 4) return 2;
  return fragments == 2 || std::is_same_v<Weights, Iq2Weights> ? 3 : 4;
}

template <typename Weights, int kTiles, int kRowTiles>
__global__ void __launch_bounds__(kMostWarps * 32, resident_blocks<Weights>(kTiles* kRowTiles))
    sliced_product(Linear linear, uint32_t rows, uint32_t slice_bits) {
  using Space = WarpSpace<Weights, kTiles, kRowTiles>;
  __shared__ typename Weights::Table table;
  extern __shared__ uint4 shared[];

  release_next_kernel();
  table.fill();
  const bool routed = linear.groups.tasks != nullptr;
  if (routed) wait_for_inputs();
  const ExpertTask task = block_task(linear, rows, 8 * kRowTiles, routed ? blockIdx.z : blockIdx.x);
  if (task.count == 0) return;

  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t slices = 1U << slice_bits;
  const uint32_t slice = warp & (slices - 1);
  const uint32_t first_tile = ((blockIdx.y * (blockDim.x / 32) + warp) >> slice_bits) * kTiles;
  const uint32_t chunks = linear.weights.chunks();
  const uint32_t begin = chunks * slice >> slice_bits;
  const uint32_t end = chunks * (slice + 1) >> slice_bits;
  const std::byte* weights = tile_start<Weights>(linear.weights, task.expert, first_tile);
  const uint32_t tile_bytes = chunks * Weights::kBytes;
  Space* space = reinterpret_cast<Space*>(shared) + warp;

  const auto fetch = [&](uint32_t chunk) {
    if (chunk < end) {
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        space->ring[chunk % Space::kAhead][tile].fetch(weights + tile * tile_bytes, chunk, lane);
      }
    }
    commit_copies();
  };
#pragma unroll
  for (uint32_t i = 0; i < Space::kAhead; ++i) fetch(begin + i);
  const float scale = linear.weights.scales[task.expert];
  if (!routed) wait_for_inputs();

  const uint4* inputs[kRowTiles];
#pragma unroll
  for (int i = 0; i < kRowTiles; ++i) {
    inputs[i] = reinterpret_cast<const uint4*>(linear.input.row(input_row(linear, task, 8 * i + lane / 4))) + lane % 4;
  }
  float sums[kTiles][kRowTiles][4] = {};
  uint4 x[4][kRowTiles] = {};
#pragma unroll 1
  for (uint32_t chunk = begin; chunk < end; ++chunk) {
    if (lane / 4 < task.count) {  // threads with no row would only crowd the load unit
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) x[i % 4][i / 4] = inputs[i / 4][chunk * 16 + i % 4 * 4];
    }
    wait_for_copies<Space::kAhead - 1>();
    typename Weights::Share shares[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) shares[tile] = space->ring[chunk % Space::kAhead][tile].share(lane);
    multiply_chunk<Weights>(shares, table, sums, [&](int run, int row_tile) { return x[run][row_tile]; });
    fetch(chunk + Space::kAhead);
  }

  if (slices > 1) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTiles * kRowTiles; ++i) {
      const float(&own)[4] = sums[i / kRowTiles][i % kRowTiles];
      space->sums[i / kRowTiles][i % kRowTiles][lane] = make_float4(own[0], own[1], own[2], own[3]);
    }
    __syncthreads();
    if (slice != 0) return;
#pragma unroll
    for (uint32_t other = 1; other < kMostWarps; ++other) {
      if (other >= slices) break;
#pragma unroll
      for (int i = 0; i < kTiles * kRowTiles; ++i) {
        float(&own)[4] = sums[i / kRowTiles][i % kRowTiles];
        const float4 theirs = space[other].sums[i / kRowTiles][i % kRowTiles][lane];
        own[0] += theirs.x;
        own[1] += theirs.y;
        own[2] += theirs.z;
        own[3] += theirs.w;
      }
    }
  }
  finish(linear, task, first_tile, scale * Weights::kUnit, sums);
}

template <typename Weights, int kTiles, int kRowTiles>
void launch_sliced(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices) {
  const uint32_t warps = std::max(slices, 4U);
  const uint32_t blocks = linear.weights.tiles() / kTiles * slices / warps;
  // Blocks that read the same weights start together, so that all but one find them in L2.
  const dim3 grid = linear.groups.tasks != nullptr ? dim3(1, blocks, linear.groups.most_tasks(rows, Role::kDecode))
                                                   : dim3(divide_up(rows, 8 * kRowTiles), blocks);
  constexpr size_t kWarpBytes = sizeof(WarpSpace<Weights, kTiles, kRowTiles>);
  launch_up_to<sliced_product<Weights, kTiles, kRowTiles>, kMostWarps * 32, kMostWarps * kWarpBytes>(
      queue, grid, warps * 32, warps * kWarpBytes, linear, rows, std::countr_zero(slices));
}

}  // namespace

void sliced_linear(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices) {
  static_assert(task_rows(Role::kDecode) == 8);
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    const bool routed = linear.groups.tasks != nullptr;
    const bool few_tiles = linear.weights.tiles() < 128 && rows <= kMaxRoundRows;
    if (routed ? rows <= 2 || !Weights::kEveryTile : rows <= 8 || few_tiles) {
      return launch_sliced<Weights, 1, 1>(queue, linear, rows, slices);
    }
    if constexpr (Weights::kEveryTile) {
      if (routed) return launch_sliced<Weights, 2, 1>(queue, linear, rows, slices);
      if (rows > 16) return launch_sliced<Weights, 2, 4>(queue, linear, rows, slices);
    }
    launch_sliced<Weights, 2, 2>(queue, linear, rows, slices);
  });
}

}  // namespace tf::sdk::cuda
