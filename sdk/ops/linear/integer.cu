// A round's IQ2_XXS experts. A block quantizes one task's rows, and each of its warps streams whole tiles past them.
#include <algorithm>
#include <cmath>

#include "sdk/ops/linear/integer.cuh"
#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {
namespace {

using namespace integers;

constexpr uint32_t kWarps = 8;
constexpr uint32_t kThreads = 32 * kWarps;
constexpr uint32_t kBlocksPerSm = 3;
constexpr uint32_t kRows = task_rows(Role::kDecode);
using BankedTable = Table<32>;

constexpr uint32_t shared_bytes(uint32_t rows, uint32_t blocks) {
  return sizeof(BankedTable) + rows * blocks * (sizeof(Planes) + sizeof(float));
}

// A task's activations in shared memory, both as [blocks, rows].
struct Quantized {
  Planes* planes;
  float* units;
  uint32_t rows;
  uint32_t blocks;

  // By the whole block.
  __device__ void fill(const GemmArgs& linear, const ExpertTask& task) const {
    constexpr int kInFlight = 4;
    const uint32_t own_row = input_row(linear, task, threadIdx.x % kRows);
    const uint32_t reciprocal = __fdividef(0x1p16F, static_cast<float>(rows)) + 1;
#pragma unroll 1
    for (uint32_t first = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0); first < rows * blocks;
         first += kInFlight * kWarps) {
      uint4 pairs[kInFlight] = {};
#pragma unroll
      for (uint32_t i = 0; i < kInFlight; ++i) {
        const uint32_t index = first + i * kWarps;
        if (index >= rows * blocks) continue;
        const uint32_t block = index * reciprocal >> 16;
        const uint32_t row = __shfl_sync(kWholeWarp, own_row, index - block * rows);
        const auto* from =
            reinterpret_cast<const uint32_t*>(linear.input.row(row) + block * kBlockColumns) + pair_place(0);
        pairs[i] = {from[0], from[Operand::place(2) / 2], from[Operand::place(4) / 2], from[Operand::place(6) / 2]};
      }
#pragma unroll
      for (uint32_t i = 0; i < kInFlight; ++i) {
        const uint32_t index = first + i * kWarps;
        if (index >= rows * blocks) continue;
        quantize(pairs[i], planes[index], units[index]);
      }
    }
  }

  // In the first block. Rows past the last repeat it.
  __device__ Inputs inputs(uint32_t quad) const {
    return {Inputs::part_of(planes[min(4 * quad + threadIdx.x % 32 / 8, rows - 1)]),
            units + min(4 * quad + threadIdx.x % 4, rows - 1)};
  }
};

// A warp's tiles, which lie one after another. Registers hold one block ahead.
class WeightStream {
 public:
  __device__ WeightStream(const std::byte* first, uint32_t blocks)
      : codes_(first + threadIdx.x % 32 * 16),
        scales_(first + Iq2Weights::word_at(0, threadIdx.x % 32, 0)),
        blocks_left_(blocks) {
    load();
  }

  __device__ BlockShare take() {
    const BlockShare share = next_;
    load();
    return share;
  }

 private:
  __device__ void load() {
    if (blocks_left_-- > 0)
      next_ = {{load_weights16(codes_), load_weights16(codes_ + Iq2Weights::codes_at(1))}, load_weights4(scales_)};
    codes_ += kBlockBytes;
    scales_ += kBlockBytes;
  }

  const std::byte* codes_;
  const std::byte* scales_;
  int blocks_left_;
  BlockShare next_{};
};

template <int kQuads>
__device__ inline void multiply_tiles(const GemmArgs& linear, const ExpertTask& task, const Quantized& quantized,
                                      const Unpacker<BankedTable>& unpacker, WeightStream& stream, uint32_t first_tile,
                                      uint32_t end_tile, float scale) {
#pragma unroll 1
  for (uint32_t tile = first_tile; tile < end_tile; ++tile) {
    float2 totals[kQuads] = {};
    Inputs inputs[kQuads];
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) inputs[quad] = quantized.inputs(quad);
#pragma unroll 1
    for (uint32_t block = 0; block < quantized.blocks; ++block) {
      Terms terms[kQuads];
      multiply_block(stream.take(), unpacker, inputs, terms);
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        terms[quad].add_to(totals[quad]);
        inputs[quad].planes += quantized.rows * (sizeof(Planes) / sizeof(uint4));
        inputs[quad].unit += quantized.rows;
      }
    }
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const uint32_t row = 4 * quad + threadIdx.x % 4;
      if (row < task.count)
        finish_pair(linear, task.first + row, tile * kTileRows + threadIdx.x % 32 / 4 * 2, scale, totals[quad]);
    }
    __syncwarp();
  }
}

__device__ inline void multiply_tiles_by_one_row(const GemmArgs& linear, const ExpertTask& task,
                                                 const Quantized& quantized, const Unpacker<BankedTable>& unpacker,
                                                 WeightStream& stream, uint32_t first_tile, uint32_t end_tile,
                                                 float scale) {
  OneRow row;
#pragma unroll 1
  for (uint32_t tile = first_tile; tile < end_tile; ++tile) {
    float total = 0;
#pragma unroll 2
    for (uint32_t block = 0; block < quantized.blocks; ++block) {
      const OneRow::Term term =
          row.multiply_block(stream.take(), unpacker, quantized.planes[block], quantized.units[block]);
      total = fmaf(term.sum, term.scale, total);
    }
    const float2 pair = {total, __shfl_down_sync(kWholeWarp, total, 1)};
    if (threadIdx.x % 4 == 0) finish_pair(linear, task.first, tile * kTileRows + threadIdx.x % 32 / 2, scale, pair);
    __syncwarp();
  }
}

__global__ void __launch_bounds__(kThreads, kBlocksPerSm) integer_experts(GemmArgs linear, uint32_t warp_tiles) {
  extern __shared__ uint4 shared[];
  auto& table = *reinterpret_cast<BankedTable*>(shared);
  // The GEMM that gathers follows the routing. It holds back the next one, which so finds the tasks at its start.
  const bool holds_back = linear.gather || linear.overlap == Overlap::kLeader;
  if (!holds_back) release_next_kernel();
  const uint32_t table_row = kGridNibbles.of_row[threadIdx.x];
  if (holds_back) {
    wait_for_inputs();
    release_next_kernel();
  }
  const ExpertTask task = linear.groups.tasks[blockIdx.y];
  const uint32_t rows = __shfl_sync(kWholeWarp, task.count, 0);
  if (rows == 0) return;

  const uint32_t blocks = linear.weights.cols / kBlockColumns;
  const uint32_t tiles = linear.weights.tiles();
  const uint32_t first_tile =
      min(__shfl_sync(kWholeWarp, blockIdx.x * kWarps + threadIdx.x / 32, 0) * warp_tiles, tiles);
  const uint32_t end_tile = min(first_tile + warp_tiles, tiles);
  WeightStream stream(tile_start<Iq2Weights>(linear.weights, task.expert, first_tile),
                      (end_tile - first_tile) * blocks);
  const float scale = linear.weights.scales[task.expert] * kUnit;
  table.fill(table_row);
  auto* planes = reinterpret_cast<Planes*>(&table + 1);
  const Quantized quantized{planes, reinterpret_cast<float*>(planes + rows * blocks), rows, blocks};
  wait_for_inputs();
  quantized.fill(linear, task);
  __syncthreads();
  const Unpacker unpacker(table);
  if (rows == 1)
    return multiply_tiles_by_one_row(linear, task, quantized, unpacker, stream, first_tile, end_tile, scale);
  if (rows <= 4) return multiply_tiles<1>(linear, task, quantized, unpacker, stream, first_tile, end_tile, scale);
  multiply_tiles<2>(linear, task, quantized, unpacker, stream, first_tile, end_tile, scale);
}

}  // namespace

void integer_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t /*slices*/) {
  const ExpertGroups& groups = linear.groups;
  const uint32_t tiles = linear.weights.tiles();
  const uint32_t blocks = linear.weights.cols / kBlockColumns;
  // A warp takes enough tiles to outweigh its block's start, as long as the blocks that are likely to have a task come
  // in several waves: the last is seldom full.
  constexpr uint32_t kWantedBlocks = 12;
  constexpr double kFewestWaves = 2;
  const double tasks = groups.experts * -std::expm1(-1.0 * pass.rows * groups.top_k / groups.experts);
  const double waves = tasks * tiles / (kWarps * kBlocksPerSm * card_attribute(cudaDevAttrMultiProcessorCount));
  const uint32_t most = std::clamp(static_cast<uint32_t>(waves / kFewestWaves), 1U, divide_up(kWantedBlocks, blocks));
  const uint32_t across = divide_up(tiles, kWarps * most);
  launch_up_to<integer_experts, kThreads, shared_bytes(kRows, kMostIntegerColumns / kBlockColumns)>(
      queue, dim3(across, groups.most_tasks(pass.rows, Role::kDecode)), kThreads,
      shared_bytes(std::min(pass.rows, kRows), blocks), args_of(linear), divide_up(tiles, kWarps * across));
}

}  // namespace tf::sdk::cuda
