#include "sdk/ops/attention/cuda.h"
#include "sdk/ops/attention/flash.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kPromptWarps = 8;
constexpr uint32_t kDecodeWarps = kPageTokens / 16;

__host__ __device__ inline uint32_t head_count(const Attend& op) { return op.queries.width / op.cache.head_dim; }
__host__ __device__ inline uint32_t group_size(const Attend& op) { return head_count(op) / op.cache.kv_heads; }

// Queries are the (row, head) pairs of one KV head, rows outermost. Each walks all its keys in one warp.
template <int kDim>
__global__ void __launch_bounds__(kPromptWarps * 32) attend_prompt(Attend op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  const BatchRun& run = batch->runs[0];
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t kv_head = blockIdx.x;
  const uint32_t group = group_size(op);
  const uint32_t pairs = run.rows * group;
  const uint32_t block_first = (gridDim.y - 1 - blockIdx.y) * kPromptWarps * 16;  // longest first
  const uint32_t last_row = (min(block_first + kPromptWarps * 16, pairs) - 1) / group;
  const uint32_t own_first = block_first + threadIdx.x / 32 * 16 + lane / 4;
  wait_for_inputs();

  Flash<kDim> flash;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const uint32_t pair = min(own_first + 8 * side, pairs - 1);
    flash.set_query(side, op.queries.row(pair / group) + (kv_head * group + pair % group) * kDim,
                    run.position + pair / group);
  }
  for_each_page<kPromptWarps * 32>(
      op.cache, run.lane, kv_head, 0, run.position + last_row + 1, reinterpret_cast<StagedPage<kDim>*>(shared),
      [&](StagedPage<kDim>& page, uint32_t origin) { flash.template absorb<kPageTokens>(page, origin, 0); });

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const float scale = 1 / flash.total_weight(side);
    const uint32_t pair = own_first + 8 * side;
    if (pair >= pairs) continue;
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) {
      const uint32_t column = (kv_head * group + pair % group) * kDim + 8 * i + lane % 4 * 2;
      *reinterpret_cast<uint32_t*>(op.output.row(pair / group) + Operand::place(column)) =
          pack_bf16(flash.sums[i][2 * side] * scale, flash.sums[i][2 * side + 1] * scale);
    }
  }
  if (kv_head != 0) return;
  for (uint32_t row = divide_up(block_first, group); row <= last_row; ++row) clear_padding(op.output, row);
}

// Two pages, doubled until kMaxKeySplits of them cover the row's keys.
__device__ inline uint32_t split_keys(uint32_t length) {
  uint32_t keys = 2 * kPageTokens;
  while (keys * kMaxKeySplits < length) keys *= 2;
  return keys;
}

__device__ inline uint32_t keys_seen_by(const Batch* batch, uint32_t row) {
  const BatchRun& run = batch->run_at(row);
  return run.position + row - run.first_row + 1;
}

__device__ inline float* split_at(const Attend& op, uint32_t row, uint32_t head, uint32_t split) {
  return op.splits + ((size_t{row} * head_count(op) + head) * kMaxKeySplits + split) * split_floats(op.cache.head_dim);
}

// A block is one split of one row, for up to 16 heads of one KV head. Each warp takes a quarter of every page.
template <int kDim>
__global__ void __launch_bounds__(kDecodeWarps * 32) attend_split(Attend op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  const uint32_t split = blockIdx.z;
  if (row >= batch->rows) return;
  const uint32_t length = keys_seen_by(batch, row);
  const uint32_t keys = split_keys(length);
  if (split * keys >= length) return;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t kv_head = blockIdx.x % op.cache.kv_heads;
  const uint32_t group_first = blockIdx.x / op.cache.kv_heads * 16;
  const uint32_t first_head = kv_head * group_size(op) + group_first;
  const uint32_t heads = min(16U, group_size(op) - group_first);
  wait_for_inputs();

  Flash<kDim> flash;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    flash.set_query(side, op.queries.row(row) + (first_head + min(lane / 4 + 8 * side, heads - 1)) * kDim, length - 1);
  }
  for_each_page<kDecodeWarps * 32>(
      op.cache, batch->run_at(row).lane, kv_head, split * keys, min((split + 1) * keys, length),
      reinterpret_cast<StagedPage<kDim>*>(shared),
      [&](StagedPage<kDim>& page, uint32_t origin) { flash.template absorb<16>(page, origin, 16 * warp); });

  // The warps' results meet where the pages were.
  auto* of_warp = reinterpret_cast<float(*)[16][kDim + 8]>(shared);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float* own = of_warp[warp][lane / 4 + 8 * side];
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) {
      reinterpret_cast<float2*>(own)[4 * i + lane % 4] =
          make_float2(flash.sums[i][2 * side], flash.sums[i][2 * side + 1]);
    }
    const float weight = flash.total_weight(side);
    if (lane % 4 == 0) reinterpret_cast<float2*>(own)[kDim / 2] = make_float2(flash.peak[side], weight);
  }
  __syncthreads();
  for (uint32_t head = warp; head < heads; head += kDecodeWarps) {
    float peak = of_warp[0][head][kDim];
#pragma unroll
    for (uint32_t i = 1; i < kDecodeWarps; ++i) peak = fmaxf(peak, of_warp[i][head][kDim]);
    float shares[kDecodeWarps];
#pragma unroll
    for (uint32_t i = 0; i < kDecodeWarps; ++i) shares[i] = exp2f(of_warp[i][head][kDim] - peak);
    float* output = split_at(op, row, first_head + head, split);
    for (uint32_t column = lane; column < split_floats(kDim); column += 32) {
      float sum = 0;
#pragma unroll
      for (uint32_t i = 0; i < kDecodeWarps; ++i) sum = fmaf(shares[i], of_warp[i][head][column], sum);
      output[column] = column == kDim ? peak : sum;
    }
  }
}

// A block is one head of one row, a thread one column.
__global__ void merge_splits(Attend op, const Batch* batch) {
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  const uint32_t head_dim = op.cache.head_dim;
  const uint32_t length = keys_seen_by(batch, row);
  const uint32_t splits = divide_up(length, split_keys(length));
  const uint32_t stride = split_floats(head_dim);
  const float* first = split_at(op, row, blockIdx.x, 0);
  wait_for_inputs();

  float peak = -INFINITY;
  for (uint32_t i = threadIdx.x % 32; i < splits; i += 32) peak = fmaxf(peak, first[i * stride + head_dim]);
  peak = warp_reduce(peak, Larger{});
  float sum = 0;
  float weight = 0;
#pragma unroll 8
  for (uint32_t i = 0; i < splits; ++i) {
    const float* split = first + i * stride;
    const float share = exp2f(split[head_dim] - peak);
    sum = fmaf(share, split[threadIdx.x], sum);
    weight = fmaf(share, split[head_dim + 1], weight);
  }
  op.output.row(row)[Operand::place(blockIdx.x * head_dim + threadIdx.x)] = to_bf16(sum / weight);
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const Attend& op) {
  constexpr size_t kShared = 2 * sizeof(StagedPage<kDim>);
  const uint32_t kv_heads = op.cache.kv_heads;
  if (pass.role == Role::kPrompt) {
    launch<attend_prompt<kDim>, kPromptWarps * 32, kShared>(
        queue, dim3(kv_heads, divide_up(pass.rows * group_size(op), kPromptWarps * 16)), op, pass.batch);
    return;
  }
  launch<attend_split<kDim>, kDecodeWarps * 32, kShared>(
      queue, dim3(kv_heads * divide_up(group_size(op), 16), pass.rows, kMaxKeySplits), op, pass.batch);
  launch<merge_splits, kDim>(queue, dim3(head_count(op), pass.rows), op, pass.batch);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Attend& op) {
  (op.cache.head_dim == 64 ? attend<64> : attend<128>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
