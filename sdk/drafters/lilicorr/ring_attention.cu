#include "sdk/drafters/lilicorr/ring_attention.h"
#include "sdk/ops/attention/flash.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kWarps = kPageTokens / 16;
constexpr uint32_t kThreads = kWarps * 32;

// One KV head's keys and values at `count` positions of a lane.
struct Span {
  const uint16_t* first_row;  // of the lane's ring
  uint32_t first_slot;
  uint32_t count;
};

// Stages a tile of the span from its key `origin`, and zeros past its end.
template <int kDim>
__device__ inline void fetch(const KvRing& ring, const Span& span, uint32_t origin, KvTile<kDim>& tile) {
  constexpr uint32_t kSegments = KvTile<kDim>::kSegments;
  const uint32_t length = ring.rows.length;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < tile.kKeys * kSegments; i += kThreads) {
    const uint32_t key = i / kSegments;
    const bool present = origin + key < span.count;
    const uint32_t slot = span.first_slot + (present ? origin + key : 0);
    const uint16_t* from =
        span.first_row + size_t{slot < length ? slot : slot - length} * ring.rows.stride + i % kSegments * 8;
    copy_async(tile.at(key, i % kSegments), from, present);
    copy_async(tile.at(tile.kKeys + key, i % kSegments), from + ring.kv_heads * kDim, present);
  }
}

// A block is one row, for up to 16 heads of one KV head. Each warp takes 16 keys of every tile.
template <int kDim>
__global__ void __launch_bounds__(kThreads) attend_ring(RingAttend op, const Batch* batch) {
  static_assert(WarpResults<kDim>::kWarps == kWarps);
  auto* stages = dynamic_shared<FlashStage<kDim>>();
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t kv_head = blockIdx.x % op.ring.kv_heads;
  const uint32_t group_first = blockIdx.x / op.ring.kv_heads * 16;
  const uint32_t first_head = kv_head * op.group_size() + group_first;
  const uint32_t heads = min(16U, op.group_size() - group_first);
  const uint32_t oldest = op.oldest_key(batch->position_of(row));
  const Span span{op.ring.rows.at(run.lane, 0) + kv_head * kDim, oldest % op.ring.rows.length,
                  run.position + run.rows - oldest};
  wait_for_inputs();

  uint32_t fetched = 0;
  const auto fetch_next = [&](KvTile<kDim>& tile) {
    if (fetched < span.count) fetch(op.ring, span, fetched, tile);
    commit_copies();
    fetched += tile.kKeys;
  };
  fetch_next(stages[0].tile);
  fetch_next(stages[1].tile);
  Flash<kDim> flash;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const uint32_t head = first_head + min(lane / 4 + 8 * side, heads - 1);
    flash.set_query(side, flash.load_query(op.queries.row(row) + head * kDim), 0, span.count - 1);
  }
  const float scale = kLog2E / sqrtf(kDim);
  WarpResults<kDim>& results = stages[absorb_tiles(flash, stages, 0, 0, span.count, scale, fetch_next)].results;

  results.gather(flash, heads);
  for (uint32_t head = warp; head < heads; head += kWarps) {
    const float sink = op.sinks != nullptr ? op.sinks[first_head + head] * kLog2E : -INFINITY;
    const auto shares = results.shares(head, sink);
    const float total = results.merged(shares, head, WarpResults<kDim>::kTotal, exp2f(sink - shares.peak));
    for (uint32_t column = lane; column < kDim; column += 32) {
      op.output.row(row)[Operand::place((first_head + head) * kDim + column)] =
          to_bf16(results.merged(shares, head, column) / total);
    }
  }
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const RingAttend& op) {
  const dim3 grid(op.ring.kv_heads * divide_up(op.group_size(), 16), pass.rows);
  launch<attend_ring<kDim>, kThreads, 2 * sizeof(FlashStage<kDim>)>(queue, grid, op, pass.batch);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const RingAttend& op) {
  (op.ring.head_dim == 64 ? attend<64> : attend<128>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
