#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/attention/flash.cuh"
#include "sdk/ops/ring_attention/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = kPageTokens / 16;
constexpr uint32_t kThreads = kWarps * 32;

__host__ __device__ inline uint32_t group_size(const RingAttend& op) {
  return op.queries.width / op.ring.head_dim / op.ring.kv_heads;
}

// One KV head's keys and values at `count` positions of a lane.
struct Span {
  const uint16_t* first_row;  // of the lane's ring
  uint32_t first_slot;
  uint32_t count;
};

// Stages a page's worth of the span from its key `origin`, and zeros past its end.
template <int kDim>
__device__ inline void fetch(const KvRing& ring, const Span& span, uint32_t origin, StagedPage<kDim>& page) {
  constexpr uint32_t kSegments = StagedPage<kDim>::kSegments;
  if (origin < span.count) {
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < kPageTokens * kSegments; i += kThreads) {
      const uint32_t key = i / kSegments;
      const bool present = origin + key < span.count;
      const uint32_t slot = span.first_slot + (present ? origin + key : 0);
      const uint16_t* from =
          span.first_row + size_t{slot < ring.rows ? slot : slot - ring.rows} * ring.row_values() + i % kSegments * 8;
      copy_async(page.at(key, i % kSegments), from, present);
      copy_async(page.at(kPageTokens + key, i % kSegments), from + ring.row_values() / 2, present);
    }
  }
  commit_copies();
}

// A block is one row, for up to 16 heads of one KV head. Each warp takes a quarter of every 64 keys.
template <int kDim>
__global__ void __launch_bounds__(kThreads) attend_ring(RingAttend op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t kv_head = blockIdx.x % op.ring.kv_heads;
  const uint32_t group_first = blockIdx.x / op.ring.kv_heads * 16;
  const uint32_t first_head = kv_head * group_size(op) + group_first;
  const uint32_t heads = min(16U, group_size(op) - group_first);
  const uint32_t through_own = run.position + row - run.first_row + 1;
  const uint32_t oldest = through_own - min(through_own, op.window);
  const Span span{op.ring.row(run.lane, 0) + kv_head * kDim, oldest % op.ring.rows, run.position + run.rows - oldest};
  wait_for_inputs();

  Flash<kDim> flash;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const uint32_t head = first_head + min(lane / 4 + 8 * side, heads - 1);
    flash.set_query(side, op.queries.row(row) + head * kDim, span.count - 1);
  }
  auto* staged = reinterpret_cast<StagedPage<kDim>*>(shared);
  fetch(op.ring, span, 0, staged[0]);
  for (uint32_t page = 0; page * kPageTokens < span.count; ++page) {
    fetch(op.ring, span, (page + 1) * kPageTokens, staged[(page + 1) % 2]);
    wait_for_copies<1>();
    __syncthreads();
    flash.template absorb<16>(staged[page % 2], page * kPageTokens, 16 * warp);
    __syncthreads();
  }

  // The warps' sums, each followed by its peak and its weight, meet where the keys were.
  auto* of_warp = reinterpret_cast<float(*)[16][kDim + 8]>(shared);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    auto* own = reinterpret_cast<float2*>(of_warp[warp][lane / 4 + 8 * side]);
#pragma unroll
    for (int i = 0; i < kDim / 8; ++i) {
      own[4 * i + lane % 4] = make_float2(flash.sums[i][2 * side], flash.sums[i][2 * side + 1]);
    }
    const float weight = flash.total_weight(side);
    if (lane % 4 == 0) own[kDim / 2] = make_float2(flash.peak[side], weight);
  }
  __syncthreads();
  for (uint32_t head = warp; head < heads; head += kWarps) {
    const float sink = op.sinks != nullptr ? op.sinks[first_head + head] * 1.4426950408889634F : -INFINITY;
    float peak = sink;
#pragma unroll
    for (uint32_t i = 0; i < kWarps; ++i) peak = fmaxf(peak, of_warp[i][head][kDim]);
    float shares[kWarps];
    float weight = exp2f(sink - peak);
#pragma unroll
    for (uint32_t i = 0; i < kWarps; ++i) {
      shares[i] = exp2f(of_warp[i][head][kDim] - peak);
      weight = fmaf(shares[i], of_warp[i][head][kDim + 1], weight);
    }
    for (uint32_t column = lane; column < kDim; column += 32) {
      float sum = 0;
#pragma unroll
      for (uint32_t i = 0; i < kWarps; ++i) sum = fmaf(shares[i], of_warp[i][head][column], sum);
      op.output.row(row)[Operand::place((first_head + head) * kDim + column)] = to_bf16(sum / weight);
    }
  }
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const RingAttend& op) {
  const dim3 grid(op.ring.kv_heads * divide_up(group_size(op), 16), pass.rows);
  launch<attend_ring<kDim>, kThreads, 2 * sizeof(StagedPage<kDim>)>(queue, grid, op, pass.batch);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const RingAttend& op) {
  (op.ring.head_dim == 64 ? attend<64> : attend<128>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
