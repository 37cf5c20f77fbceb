// What the GEMM kernels share. Weights are the mma's 16-row side and activations its 8-row side, so one row
// wastes little, and a row's sum does not depend on its neighbours.
#pragma once

#include "sdk/formats/packed.cuh"
#include "sdk/ops/linear/linear.h"

namespace tf::sdk::cuda {

// What the kernels need of a Linear. Past 128 bytes nvcc reads a parameter in place, which lengthens these kernels.
struct GemmArgs {
  PackedMatrix weights;
  Operand input;
  Rows sums;
  Operand operand;
  ExpertGroups groups;
  float* slice_sums;
  Epilogue epilogue;
  bool gather;
  Overlap overlap;
};
static_assert(sizeof(GemmArgs) <= 128);

inline GemmArgs args_of(const Linear& op) {
  return {op.weights, op.input, op.sums, op.operand, op.groups, op.slice_sums, op.epilogue, op.gather, op.overlap};
}

// The rows that this block multiplies, and by which matrix. Experts' tasks exist only after wait_for_inputs().
__device__ inline ExpertTask block_task(const GemmArgs& linear, uint32_t rows, uint32_t block_rows, uint32_t index) {
  if (linear.groups.tasks != nullptr) return linear.groups.tasks[index];
  const uint32_t first = index * block_rows;
  return {0, first, min(block_rows, rows - first)};
}

// Rows past the task's last repeat it; their sums are dropped.
__device__ inline uint32_t input_row(const GemmArgs& linear, const ExpertTask& task, uint32_t index) {
  const uint32_t row = task.first + min(index, task.count - 1);
  return linear.gather ? linear.groups.row_of_slot[row] : row;
}

template <typename Weights>
__device__ inline const std::byte* tile_start(const PackedMatrix& weights, uint32_t matrix, uint32_t tile) {
  return weights.data + (size_t{matrix} * weights.tiles() + tile) * (weights.chunks() * Weights::kBytes);
}

// Adds one chunk to `sums`. inputs(run, row_tile) gives the thread's 8 activations that meet that run of its weights.
template <typename Weights, int kTiles, int kRowTiles, typename Inputs>
__device__ inline void multiply_chunk(const typename Weights::Share (&shares)[kTiles],
                                      const typename Weights::Table& table, float (&sums)[kTiles][kRowTiles][4],
                                      Inputs inputs) {
#pragma unroll
  for (int run = 0; run < 4; ++run) {
    uint4 even[kTiles];
    uint4 odd[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      even[tile] = typename Weights::Row(shares[tile], 0, table).run(run);
      odd[tile] = typename Weights::Row(shares[tile], 1, table).run(run);
    }
#pragma unroll
    for (int row_tile = 0; row_tile < kRowTiles; ++row_tile) {
      const uint4 x = inputs(run, row_tile);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        mma(sums[tile][row_tile], even[tile].x, odd[tile].x, even[tile].y, odd[tile].y, x.x, x.y);
      }
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        mma(sums[tile][row_tile], even[tile].z, odd[tile].z, even[tile].w, odd[tile].w, x.z, x.w);
      }
    }
  }
}

// This thread's fragment in Linear::slice_sums.
__device__ inline float4& slice_sum(const GemmArgs& linear, uint32_t slice, uint32_t row_tile, uint32_t tile) {
  const uint32_t fragment = (slice * (kMaxRoundRows / 8) + row_tile) * linear.weights.tiles() + tile;
  return reinterpret_cast<float4*>(linear.slice_sums)[32 * fragment + threadIdx.x % 32];
}

__device__ inline float4 as_float4(const float (&sums)[4]) { return make_float4(sums[0], sums[1], sums[2], sums[3]); }

__device__ inline void add_slice(float (&sums)[4], float4 slice) {
  sums[0] += slice.x;
  sums[1] += slice.y;
  sums[2] += slice.z;
  sums[3] += slice.w;
}

// In decode_slices()' order.
__device__ inline float add_two_slices(float sum, float first, float second, bool is_dense) {
  return is_dense ? sum + (first + second) : sum + first + second;
}

__device__ inline void add_two_slices(float (&sums)[4], float4 first, float4 second, bool is_dense) {
  sums[0] = add_two_slices(sums[0], first.x, second.x, is_dense);
  sums[1] = add_two_slices(sums[1], first.y, second.y, is_dense);
  sums[2] = add_two_slices(sums[2], first.z, second.z, is_dense);
  sums[3] = add_two_slices(sums[3], first.w, second.w, is_dense);
}

// In place of finish(), for a block that has the part `blockIdx.z` of the columns.
template <int kTiles, int kRowTiles>
__device__ inline void leave_slice(const GemmArgs& linear, const ExpertTask& task, uint32_t first_tile,
                                   const float (&sums)[kTiles][kRowTiles][4]) {
#pragma unroll
  for (int i = 0; i < kTiles * kRowTiles; ++i) {
    const int row_tile = i / kTiles;
    if (8 * row_tile >= task.count) break;
    slice_sum(linear, blockIdx.z, task.first / 8 + row_tile, first_tile + i % kTiles) =
        as_float4(sums[i % kTiles][row_tile]);
  }
}

// A pair of outputs as an Operand has it.
__device__ inline uint32_t operand_pair(Epilogue epilogue, float a, float b) {
  return epilogue == Epilogue::kReluSquared ? pack_bf16(Linear::relu_squared(a), Linear::relu_squared(b))
                                            : pack_bf16(a, b);
}

// Applies the epilogue to two neighbouring sums.
__device__ inline void finish_pair(const GemmArgs& linear, uint32_t row, uint32_t column, float scale, float2 sums) {
  if (gives_operand(linear.epilogue)) {
    *reinterpret_cast<uint32_t*>(linear.operand.row(row) + Operand::place(column)) =
        operand_pair(linear.epilogue, fmaf(sums.x, scale, 0), fmaf(sums.y, scale, 0));
    return;
  }
  float2& stored = *reinterpret_cast<float2*>(linear.sums.row(row) + column);
  const float2 old = linear.epilogue == Epilogue::kAdd ? stored : float2{};
  stored = {fmaf(sums.x, scale, old.x), fmaf(sums.y, scale, old.y)};
}

// The same for a warp's sums, for weight tiles from `first_tile` on. An operand's pairs of bf16 go to
// store_pair(row, column, pair).
template <int kTiles, int kRowTiles, typename StorePair>
__device__ inline void finish(const GemmArgs& linear, const ExpertTask& task, uint32_t first_tile, float scale,
                              float (&sums)[kTiles][kRowTiles][4], StorePair store_pair) {
  const uint32_t lane = threadIdx.x % 32;
  const auto for_each_pair = [&](auto use) {
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      const uint32_t index = i / 2 * 8 + lane % 4 * 2 + i % 2;
      if (index >= task.count) continue;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        use(task.first + index, (first_tile + tile) * kTileRows + lane / 4 * 2, sums[tile][i / 2][i % 2],
            sums[tile][i / 2][2 + i % 2]);
      }
    }
  };
  // All loads come before any store, so that they are in flight together.
  for_each_pair([&](uint32_t row, uint32_t column, float& a, float& b) {
    const float2 old =
        linear.epilogue == Epilogue::kAdd ? *reinterpret_cast<float2*>(linear.sums.row(row) + column) : float2{};
    a = fmaf(a, scale, old.x);
    b = fmaf(b, scale, old.y);
  });
  if (!gives_operand(linear.epilogue)) {
    for_each_pair([&](uint32_t row, uint32_t column, float a, float b) {
      *reinterpret_cast<float2*>(linear.sums.row(row) + column) = make_float2(a, b);
    });
    return;
  }
  for_each_pair([&](uint32_t row, uint32_t column, float a, float b) {
    store_pair(row, column, operand_pair(linear.epilogue, a, b));
  });
}

template <int kTiles, int kRowTiles>
__device__ inline void finish(const GemmArgs& linear, const ExpertTask& task, uint32_t first_tile, float scale,
                              float (&sums)[kTiles][kRowTiles][4]) {
  finish(linear, task, first_tile, scale, sums, [&](uint32_t row, uint32_t column, uint32_t pair) {
    *reinterpret_cast<uint32_t*>(linear.operand.row(row) + Operand::place(column)) = pair;
  });
}

}  // namespace tf::sdk::cuda
