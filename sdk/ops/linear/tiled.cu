// The prompt product. It is bound by the tensor cores: a block's warps share their activations through shared memory,
// and each unpacks its own 32 rows of weights once for all of them. Every sum runs over the columns in order, whatever
// the tile.

#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;
constexpr int kTiles = 2;
constexpr uint32_t kBlockTiles = kThreads / 32 * kTiles;
constexpr uint32_t kStages = 3;
constexpr uint32_t kFewestWideBlocks = 128;  // fewer would leave SMs idle
constexpr uint32_t kRowSegments = kChunk * sizeof(uint16_t) / sizeof(uint4);

// Odd rows swap halves of each 128 bytes, so that the two rows a quarter-warp reads use different banks.
__device__ inline uint32_t staged_at(uint32_t row, uint32_t segment) {
  return row * kRowSegments + (segment ^ row % 2 * 4);
}

template <typename Weights, int kRowTiles>
__device__ inline void multiply_rows(const Linear& linear, const ExpertTask& task,
                                     const typename Weights::Table& table) {
  constexpr uint32_t kStageSegments = 8 * kRowTiles * kRowSegments;
  constexpr int kCopies = kStageSegments / kThreads;
  extern __shared__ uint4 staged[];  // [kStages, rows, kRowSegments]

  const uint32_t lane = threadIdx.x % 32;
  const uint32_t chunks = linear.weights.chunks();
  const uint32_t first_tile = blockIdx.x * kBlockTiles + threadIdx.x / 32 * kTiles;
  const bool has_tiles = first_tile < linear.weights.tiles();
  const std::byte* weights = tile_start<Weights>(linear.weights, task.expert, has_tiles ? first_tile : 0);

  const uint32_t copied_row = threadIdx.x / kRowSegments;
  const uint32_t copied_segment = threadIdx.x % kRowSegments;
  uint32_t sources[kCopies];
#pragma unroll
  for (int i = 0; i < kCopies; ++i) {
    sources[i] = input_row(linear, task, copied_row + i * kThreads / kRowSegments) * (linear.input.stride() / 8);
  }
  const auto stage = [&](uint32_t chunk) {
    if (chunk < chunks) {
      const uint4* from = reinterpret_cast<const uint4*>(linear.input.data) + chunk * kRowSegments + copied_segment;
      uint4* to = staged + chunk % kStages * kStageSegments + staged_at(copied_row, copied_segment);
#pragma unroll
      for (int i = 0; i < kCopies; ++i) copy_async(to + i * kThreads, from + sources[i]);
    }
    commit_copies();
  };
  typename Weights::Share next[kTiles];
  const auto fetch = [&](uint32_t chunk) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      next[tile] = load_share<Weights>(weights + tile * chunks * Weights::kBytes, chunk, lane);
    }
  };

  fetch(0);
#pragma unroll
  for (uint32_t chunk = 0; chunk < kStages - 1; ++chunk) stage(chunk);
  const float scale = linear.weights.scales[task.expert] * Weights::kUnit;
  float sums[kTiles][kRowTiles][4] = {};
#pragma unroll 1
  for (uint32_t chunk = 0; chunk < chunks; ++chunk) {
    const typename Weights::Share shares[kTiles] = {next[0], next[1]};
    fetch(min(chunk + 1, chunks - 1));
    wait_for_copies<kStages - 2>();
    __syncthreads();
    stage(chunk + kStages - 1);
    const uint4* inputs = staged + chunk % kStages * kStageSegments;
    multiply_chunk<Weights>(shares, table, sums, [&](int run, int row_tile) {
      return inputs[row_tile * 8 * kRowSegments + staged_at(lane / 4, run * 4 + lane % 4)];
    });
  }
  if (has_tiles) finish(linear, task, first_tile, scale, sums);
}

// Two blocks fit an SM only where weights and sums leave half of the registers.
template <typename Weights, int kRowTiles>
__global__ void __launch_bounds__(kThreads, kRowTiles == 8 && Weights::kBytes < 1024 ? 2 : 1)
    tiled_product(Linear linear, uint32_t rows) {
  __shared__ typename Weights::Table table;
  table.fill();
  wait_for_inputs();
  const ExpertTask task = block_task(linear, rows, 8 * kRowTiles, blockIdx.y);
  if (task.count == 0) return;
  if constexpr (kRowTiles == 8 && Weights::kEveryTile) {
    if (task.count <= 16) return multiply_rows<Weights, 2>(linear, task, table);
    if (task.count <= 32) return multiply_rows<Weights, 4>(linear, task, table);
    if (task.count <= 48) return multiply_rows<Weights, 6>(linear, task, table);
  }
  multiply_rows<Weights, kRowTiles>(linear, task, table);
}

template <typename Weights, int kRowTiles>
void launch_tiled(const Queue& queue, const Linear& linear, uint32_t rows) {
  const uint32_t tasks =
      linear.groups.tasks != nullptr ? linear.groups.most_tasks(rows, Role::kPrompt) : divide_up(rows, 8 * kRowTiles);
  constexpr size_t kShared = kStages * 8 * kRowTiles * kRowSegments * sizeof(uint4);
  launch<tiled_product<Weights, kRowTiles>, kThreads, kShared>(
      queue, dim3(divide_up(linear.weights.tiles(), kBlockTiles), tasks), linear, rows);
}

}  // namespace

void tiled_linear(const Queue& queue, const Linear& linear, uint32_t rows) {
  static_assert(task_rows(Role::kPrompt) == 64);
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    // Wider formats leave no registers for the sums of 128 rows.
    if constexpr (Weights::kEveryTile && Weights::kBytes < 2048) {
      const uint32_t blocks = divide_up(linear.weights.tiles(), kBlockTiles) * (rows / 128);
      if (linear.groups.tasks == nullptr && blocks >= kFewestWideBlocks)
        return launch_tiled<Weights, 16>(queue, linear, rows);
    }
    launch_tiled<Weights, 8>(queue, linear, rows);
  });
}

}  // namespace tf::sdk::cuda
