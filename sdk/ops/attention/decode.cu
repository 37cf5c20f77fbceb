// A round's attention. Each row's keys are cut into splits, which blocks attend to on their own; a second kernel merges
// them.
#include <algorithm>

#include "sdk/ops/attention/attention.h"
#include "sdk/ops/attention/flash.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kBlocksPerSm = 3;

template <int kDim>
constexpr uint32_t kThreads = WarpResults<kDim>::kWarps * 32;

// How a row's keys [oldest, end) are cut, from the start of the first one's page.
struct Cuts {
  uint32_t oldest;
  uint32_t end;
  uint32_t origin;
  uint32_t keys;

  __device__ Cuts(const Attend& op, uint32_t position)
      : oldest(op.oldest_key(position)),
        end(position + 1),
        origin(oldest - oldest % kPageTokens),
        keys(split_keys(end - origin, op.cache.kv_heads)) {}

  __device__ uint32_t splits() const { return divide_up(end - origin, keys); }
};

__device__ inline float* split_at(const Attend& op, uint32_t row, uint32_t head, uint32_t split) {
  return op.splits + ((size_t{row} * op.heads() + head) * kMaxKeySplits + split) * split_floats(op.cache.head_dim);
}

// One split of one row, for up to 16 heads of one KV head.
struct Item {
  uint32_t row;
  uint32_t split;
  uint32_t lane;
  uint32_t kv_head;
  uint32_t first_head;
  uint32_t heads;
  uint32_t begin;  // of its keys
  uint32_t end;
};

// A graph is recorded before the rows' lengths are known, and blocks for all the splits that they might have would take
// longer to start than short rows take to attend. So each block lists the rows in shared memory, and takes its share.
struct Work {
  uint32_t positions[kMaxRoundRows];
  uint16_t lanes[kMaxRoundRows];
  uint16_t splits_before[kMaxRoundRows + 1];

  // The whole block calls it.
  template <uint32_t kBlock>
  __device__ void list(const Attend& op, const Batch& batch) {
    constexpr uint32_t kOwnRows = kMaxRoundRows / kBlock;
    uint32_t counts[kOwnRows] = {};
    uint32_t own = 0;
#pragma unroll
    for (uint32_t i = 0; i < kOwnRows; ++i) {
      const uint32_t row = kOwnRows * threadIdx.x + i;
      if (row >= batch.rows) continue;
      lanes[row] = batch.run_at(row).lane;
      own += counts[i] = Cuts(op, positions[row] = batch.position_of(row)).splits();
    }
    uint32_t sum = block_sum_before(own);
    if (threadIdx.x == 0) splits_before[0] = 0;
#pragma unroll
    for (uint32_t i = 0; i < kOwnRows; ++i) splits_before[kOwnRows * threadIdx.x + i + 1] = sum += counts[i];
    __syncthreads();
  }

  __device__ uint32_t items(uint32_t head_sets) const { return splits_before[kMaxRoundRows] * head_sets; }

  // A whole warp calls it.
  __device__ Item item(const Attend& op, uint32_t head_sets, uint32_t index) const {
    const uint32_t among_all = index / head_sets;
    const auto passed = [&](uint32_t row) {
      return __popc(__ballot_sync(kWholeWarp, splits_before[row] <= among_all));
    };
    constexpr uint32_t kStride = kMaxRoundRows / 32;
    const uint32_t near = kStride * (passed(kStride * (threadIdx.x % 32)) - 1);
    const uint32_t row = near + passed(near + min(threadIdx.x % 32, kStride)) - 1;
    const uint32_t split = among_all - splits_before[row];
    const Cuts cuts(op, positions[row]);
    const uint32_t origin = cuts.origin + split * cuts.keys;
    const uint32_t head_set = index - among_all * head_sets;
    const uint32_t kv_head = head_set % op.cache.kv_heads;
    const uint32_t in_group = head_set / op.cache.kv_heads * 16;
    return {row,
            split,
            lanes[row],
            kv_head,
            kv_head * op.group_size() + in_group,
            min(16U, op.group_size() - in_group),
            max(origin, cuts.oldest),
            min(origin + cuts.keys, cuts.end)};
  }
};

// Copies the tiles of a block's items, one after the other, so that the next item's keys travel while the last one's
// results are merged. Tiles lie at fixed positions. Tokens outside an item may be another stream's leftovers, NaN
// included, so they are read as zeros.
template <int kDim>
struct Fetcher {
  static constexpr uint32_t kKeys = KvTile<kDim>::kKeys;

  const Attend& op;
  const Work& work;
  const uint32_t head_sets;
  uint32_t index = blockIdx.x;
  uint32_t lane, kv_head, begin, end, origin;
  uint32_t page;  // looked up a tile ahead: L1 answers in order, so a later look-up would wait for a whole tile

  __device__ void enter_item() {
    const Item item = work.item(op, head_sets, index);
    lane = item.lane;
    kv_head = item.kv_head;
    begin = item.begin;
    end = item.end;
    origin = begin - begin % kKeys;
  }

  __device__ void look_up() { page = op.cache.pages.number(lane, origin / kPageTokens); }

  // A short row's time is that of its trips to memory, and its keys can set out before its query exists.
  __device__ void call_to_l2() const {
    constexpr uint32_t kPages = 4;
    const uint32_t key = origin - origin % kPageTokens + threadIdx.x / 2 * kPageTokens;
    if (threadIdx.x >= 2 * kPages || key >= end) return;
    prefetch_l2(op.cache.page(lane, key / kPageTokens, kv_head) + threadIdx.x % 2 * kPageTokens * kDim,
                min(end - key, kPageTokens) * kDim * sizeof(uint16_t));
  }

  // Commits a group of copies, which is empty after the last item.
  __device__ void fetch(KvTile<kDim>& tile) {
    constexpr uint32_t kSegments = KvTile<kDim>::kSegments;
    constexpr uint32_t kRowsAtOnce = kThreads<kDim> / kSegments;
    static_assert(kKeys % kRowsAtOnce == 0);
    if (origin < end) {
      const uint16_t* keys = op.cache.numbered_page(page, kv_head) + origin % kPageTokens * kDim;
      const uint4* from = reinterpret_cast<const uint4*>(keys) + threadIdx.x;
      const uint32_t row = threadIdx.x / kSegments;
      const uint32_t own_key = origin + row - begin;
      const uint32_t count = end - begin;
      origin += kKeys;
      if (origin >= end && (index += gridDim.x) < work.items(head_sets)) enter_item();
      if (origin < end) look_up();
#pragma unroll
      for (uint32_t i = 0; i < 2 * kKeys; i += kRowsAtOnce) {
        // The swizzle repeats every eight rows, so most of an address is a constant.
        uint4* to = tile.at(row + i % 8, threadIdx.x % kSegments) + i / 8 * 8 * kSegments;
        copy_async(to, from + (i / kKeys * kPageTokens + i % kKeys) * kSegments, own_key + i % kKeys < count);
      }
    }
    commit_copies();
  }
};

template <int kDim>
__device__ inline void store_split(const Attend& op, const Item& item, const WarpResults<kDim>& results) {
  const uint32_t lane = threadIdx.x % 32;
  for (uint32_t head = threadIdx.x / 32; head < item.heads; head += results.kWarps) {
    const auto shares = results.shares(head);
    float* output = split_at(op, item.row, item.first_head + head, item.split);
#pragma unroll
    for (uint32_t column = 0; column < kDim; column += 32) {
      output[column + lane] = results.merged(shares, head, column + lane);
    }
    const float total = results.merged(shares, head, results.kTotal);
    if (lane < split_floats(kDim) - kDim) output[kDim + lane] = lane == 0 ? shares.peak : total;
  }
}

// Each warp takes 16 keys of every tile.
template <int kDim>
__global__ void __launch_bounds__(kThreads<kDim>, kBlocksPerSm)
    attend_split(const __grid_constant__ Attend op, const Batch* batch, uint32_t head_sets, float scale) {
  __shared__ Work work;
  auto* stages = dynamic_shared<FlashStage<kDim>>();
  release_next_kernel();
  work.list<kThreads<kDim>>(op, *batch);
  if (blockIdx.x >= work.items(head_sets)) return;
  Fetcher<kDim> fetcher{op, work, head_sets};
  fetcher.enter_item();
  fetcher.look_up();
  // With many items, L2 could not hold what they called.
  if (work.items(head_sets) <= gridDim.x) fetcher.call_to_l2();
  Item item = work.item(op, head_sets, blockIdx.x);
  wait_for_inputs();
  __syncwarp();

  uint32_t stage = 0;
  bool first = true;
#pragma unroll 1
  for (uint32_t index = blockIdx.x;; stage ^= 1) {
    typename Flash<kDim>::Query queries[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const uint32_t head = min(threadIdx.x % 32 / 4 + 8 * side, item.heads - 1);
      queries[side] = Flash<kDim>::load_query(op.query(item.row, item.first_head + head));
    }
    if (first) fetcher.fetch(stages[0].tile);
    first = false;
    fetcher.fetch(stages[stage ^ 1].tile);
    Flash<kDim> flash;
#pragma unroll
    for (int side = 0; side < 2; ++side) flash.set_query(side, queries[side], item.begin, item.end - 1);
    stage = absorb_tiles(flash, stages, stage, item.begin - item.begin % fetcher.kKeys, item.end, scale,
                         [&](KvTile<kDim>& tile) { fetcher.fetch(tile); });
    stages[stage].results.gather(flash, item.heads);
    store_split(op, item, stages[stage].results);
    if ((index += gridDim.x) >= work.items(head_sets)) return;
    item = work.item(op, head_sets, index);
    __syncthreads();
  }
}

// A block is one head of one row, and a thread two columns. Its time is that of its trips to memory, so it asks for
// many splits at once, and for the first of them along with the peaks.
__global__ void merge_splits(Attend op, const Batch* batch) {
  constexpr uint32_t kAtOnce = 16;
  static_assert(kMaxKeySplits == 64, "a lane has the peaks of two splits");
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  const uint32_t head_dim = op.cache.head_dim;
  const uint32_t splits = Cuts(op, batch->position_of(row)).splits();
  const uint32_t stride = split_floats(head_dim);
  const uint32_t column = 2 * threadIdx.x;
  const float* first = split_at(op, row, blockIdx.x, 0);
  const auto pair = [&](uint32_t split, uint32_t at, float2 absent = {}) {
    return split < splits ? *reinterpret_cast<const float2*>(first + split * stride + at) : absent;
  };
  wait_for_inputs();

  float2 ends[2];  // a split's peak and total
  float2 values[kAtOnce];
#pragma unroll
  for (uint32_t i = 0; i < 2; ++i) ends[i] = pair(32 * i + threadIdx.x % 32, head_dim, {-INFINITY, 0});
#pragma unroll
  for (uint32_t i = 0; i < kAtOnce; ++i) values[i] = pair(i, column);
  const float2 gates =
      op.gated ? *reinterpret_cast<const float2*>(op.query(row, blockIdx.x) + head_dim + column) : float2{};

  const float peak = warp_reduce(fmaxf(ends[0].x, ends[1].x), Larger{});
  const float shares[2] = {exp2f(ends[0].x - peak), exp2f(ends[1].x - peak)};
  const float total = warp_reduce(fmaf(shares[1], ends[1].y, shares[0] * ends[0].y), Add{});
  float2 sum = {};
#pragma unroll 1
  for (uint32_t done = 0; done < splits; done += kAtOnce) {
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const float share = __shfl_sync(kWholeWarp, done < 32 ? shares[0] : shares[1], done + i);
      sum = {fmaf(share, values[i].x, sum.x), fmaf(share, values[i].y, sum.y)};
      values[i] = pair(done + kAtOnce + i, column);
    }
  }
  sum = {sum.x / total, sum.y / total};
  if (op.gated) sum = {gated(sum.x, gates.x), gated(sum.y, gates.y)};
  *reinterpret_cast<uint32_t*>(op.output.row(row) + Operand::place(blockIdx.x * head_dim + column)) =
      pack_bf16(sum.x, sum.y);
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const Attend& op) {
  constexpr size_t kShared = 2 * sizeof(FlashStage<kDim>);
  constexpr size_t kFootprint = kShared + sizeof(Work) + 2048;  // with what the driver and the block's sum take
  const uint32_t head_sets = op.cache.kv_heads * divide_up(op.group_size(), 16);
  const uint32_t resident =
      card_attribute(cudaDevAttrMultiProcessorCount) *
      std::min<uint32_t>(kBlocksPerSm, card_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / kFootprint);
  launch<attend_split<kDim>, kThreads<kDim>, kShared>(queue, std::min(resident, head_sets * pass.rows * kMaxKeySplits),
                                                      op, pass.batch, head_sets, op.scale * kLog2E);
  launch<merge_splits, kDim / 2>(queue, dim3(op.heads(), pass.rows), op, pass.batch);
}

}  // namespace

void decode_attend(const Queue& queue, const Pass& pass, const Attend& op) {
  const uint32_t head_dim = op.cache.head_dim;
  (head_dim == 64 ? attend<64> : head_dim == 128 ? attend<128> : attend<256>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
