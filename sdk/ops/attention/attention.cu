#include <algorithm>

#include "sdk/ops/attention/attention.h"
#include "sdk/ops/attention/prompt.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kPromptWarps = 8;
constexpr uint32_t kLeastSplitKeys = 2 * kPageTokens;

// for_each_tile over a lane's keys [begin, end). The tiles lie at fixed positions, whatever `begin` is. Tokens outside
// the range may be another stream's leftovers, NaN included, so they are read as zeros.
template <uint32_t kThreads, int kDim, typename Use>
__device__ inline void for_each_cached_tile(KvTile<kDim> (&tiles)[2], const KvCache& cache, uint32_t lane,
                                            uint32_t kv_head, uint32_t begin, uint32_t end, Use use) {
  constexpr uint32_t kKeys = KvTile<kDim>::kKeys;
  constexpr uint32_t kSegments = KvTile<kDim>::kSegments;
  constexpr uint32_t kRowsAtOnce = kThreads / kSegments;
  static_assert(kKeys % kRowsAtOnce == 0);
  const uint32_t first_origin = begin - begin % kKeys;
  // The table is read two tiles ahead: L1 answers in order, so a later look-up would wait for a whole tile.
  const auto look_up = [&](uint32_t origin) { return cache.pages.number(lane, min(origin, end - 1) / kPageTokens); };
  uint32_t next = look_up(first_origin);
  uint32_t after_next = look_up(first_origin + kKeys);
  const auto fetch = [&](KvTile<kDim>& tile, uint32_t origin) {
    const uint16_t* keys = cache.numbered_page(next, kv_head) + (kKeys < kPageTokens ? origin % kPageTokens * kDim : 0);
    next = after_next;
    after_next = look_up(origin + 2 * kKeys);
    const uint32_t row = threadIdx.x / kSegments;
    const uint4* from = reinterpret_cast<const uint4*>(keys) + threadIdx.x;
#pragma unroll
    for (uint32_t i = 0; i < 2 * kKeys; i += kRowsAtOnce) {
      // The swizzle repeats every eight rows, so most of an address is a constant.
      uint4* to = tile.at(row + i % 8, threadIdx.x % kSegments) + i / 8 * 8 * kSegments;
      const bool present = origin + row + i % kKeys - begin < end - begin;
      copy_async(to, from + (i / kKeys * kPageTokens + i % kKeys) * kSegments, present);
    }
  };
  for_each_tile(tiles, first_origin, end, fetch, use);
}

// One staging tile holds a tile's keys and the other its values, and each is copied while the other is used. Tiles lie
// at fixed positions. Tokens outside the queries' keys are read as zeros, and their pages are not looked up.
template <int kDim>
__global__ void __launch_bounds__(kPromptWarps * 32) attend_prompt(Attend op, Pass pass, float scale) {
  constexpr uint32_t kKeys = prompt_tile_keys(kDim);
  constexpr uint32_t kSegments = KvTile<kDim>::kSegments;
  constexpr uint32_t kRowsAtOnce = kPromptWarps * 32 / kSegments;
  static_assert(kRowsAtOnce % 8 == 0);
  extern __shared__ uint4 shared[];
  auto& tiles = reinterpret_cast<FlashMemory<kDim>*>(shared)->tiles;
  // A run's longest tile starts first.
  const PromptQueries<kPromptWarps> queries(op, pass, blockIdx.x, gridDim.y - 1 - blockIdx.y);
  if (queries.empty()) return;
  const uint32_t begin = queries.first_key();
  const uint32_t end = queries.end_key();
  wait_for_inputs();

  uint32_t pages[kKeys / kPageTokens];
  const auto look_up = [&](uint32_t origin) {
#pragma unroll
    for (uint32_t i = 0; i < kKeys / kPageTokens; ++i) {
      pages[i] = op.cache.pages.number(queries.lane, min(max(origin + i * kPageTokens, begin), end - 1) / kPageTokens);
    }
  };
  const auto fetch = [&](uint32_t of_values, uint32_t origin) {
    const uint32_t row = threadIdx.x / kSegments;
    uint4* to = tiles[of_values].at(row, threadIdx.x % kSegments);
#pragma unroll
    for (uint32_t i = 0; i < kKeys; i += kRowsAtOnce) {
      const auto* page = reinterpret_cast<const uint4*>(op.cache.numbered_page(pages[i / kPageTokens], blockIdx.x));
      copy_async(to + KvTile<kDim>::offset(i, 0),
                 page + threadIdx.x + (of_values * kPageTokens + i % kPageTokens) * kSegments,
                 origin + row + i - begin < end - begin);
    }
    commit_copies();
  };
  const auto await = [] {
    wait_for_copies<0>();
    __syncthreads();
  };

  uint32_t origin = begin - begin % kKeys;
  look_up(origin);
  fetch(0, origin);
  Flash<kDim> flash;
  queries.load(flash, threadIdx.x / 32);
#pragma unroll 1
  for (; origin < end; origin += kKeys) {
    await();
    fetch(1, origin);
    look_up(origin + kKeys);
    float scores[kKeys / 2] = {};
    // A half that no query sees is skipped. The branches also keep ptxas from loading so far ahead that it spills.
    auto& halves = reinterpret_cast<float(&)[2][kKeys / 4]>(scores);
    if (origin + kKeys / 2 > begin) flash.score(halves[0], tiles[0], 0);
    if (origin + kKeys / 2 < end) flash.score(halves[1], tiles[0], kKeys / 2);
    flash.hide_unseen(scores, origin);
    flash.softmax.weigh(scores, scale);
    uint32_t weights[kKeys / 16][4];
    pack_weights(weights, scores);
    flash.rescale();
    await();
    if (origin + kKeys < end) fetch(0, origin + kKeys);
    flash.add_values(weights, tiles[1], 0);
  }
  queries.store(flash, threadIdx.x / 32);
  queries.clear_padding();
}

// How a decode row's keys [oldest, end) are cut: from the start of the first one's page, into splits of two pages,
// doubled until kMaxKeySplits of them are enough.
struct Cuts {
  uint32_t oldest;
  uint32_t end;
  uint32_t origin;
  uint32_t keys = kLeastSplitKeys;

  __device__ Cuts(const Attend& op, uint32_t position)
      : oldest(op.oldest_key(position)), end(position + 1), origin(oldest - oldest % kPageTokens) {
    while (keys * kMaxKeySplits < end - origin) keys *= 2;
  }

  __device__ uint32_t splits() const { return divide_up(end - origin, keys); }
};

__device__ inline float* split_at(const Attend& op, uint32_t row, uint32_t head, uint32_t split) {
  return op.splits + ((size_t{row} * op.heads() + head) * kMaxKeySplits + split) * split_floats(op.cache.head_dim);
}

// One split of one row, for up to 16 heads of one KV head.
struct Item {
  uint32_t row;
  uint32_t split;
  uint32_t head_set;
};

// `part` is the keys or the values of one of the item's first two pages.
__device__ inline void call_to_l2(const Attend& op, const Batch& batch, const Item& item, uint32_t part) {
  const Cuts cuts(op, batch.position_of(item.row));
  const uint32_t key = cuts.origin + item.split * cuts.keys + part / 2 * kPageTokens;
  if (key >= cuts.end) return;
  const KvCache& cache = op.cache;
  const uint16_t* page = cache.page(batch.run_at(item.row).lane, key / kPageTokens, item.head_set % cache.kv_heads);
  prefetch_l2(page + part % 2 * kPageTokens * cache.head_dim,
              min(cuts.end - key, kPageTokens) * cache.head_dim * sizeof(uint16_t));
}

// Each warp takes 16 keys of every tile.
template <int kDim>
__device__ inline void attend_to_split(const Attend& op, const Batch& batch, const Item& item, float scale) {
  const auto [row, split, head_set] = item;
  using Results = WarpResults<kDim>;
  extern __shared__ uint4 shared[];
  auto& memory = *reinterpret_cast<FlashMemory<kDim>*>(shared);
  const Cuts cuts(op, batch.position_of(row));
  const uint32_t begin = cuts.origin + split * cuts.keys;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t kv_head = head_set % op.cache.kv_heads;
  const uint32_t group_first = head_set / op.cache.kv_heads * 16;
  const uint32_t first_head = kv_head * op.group_size() + group_first;
  const uint32_t heads = min(16U, op.group_size() - group_first);
  const uint32_t own_lane = batch.run_at(row).lane;
  wait_for_inputs();

  Flash<kDim> flash;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    flash.set_query(side, op.query(row, first_head + min(lane / 4 + 8 * side, heads - 1)), cuts.oldest, cuts.end - 1);
  }
  for_each_cached_tile<Results::kWarps * 32>(
      memory.tiles, op.cache, own_lane, kv_head, max(begin, cuts.oldest), min(begin + cuts.keys, cuts.end),
      [&](KvTile<kDim>& tile, uint32_t origin) { flash.template absorb<16>(tile, origin, 16 * warp, scale); });

  memory.results.gather(flash);
  for (uint32_t head = warp; head < heads; head += Results::kWarps) {
    const auto shares = memory.results.shares(head);
    float* output = split_at(op, row, first_head + head, split);
    for (uint32_t column = lane; column < split_floats(kDim); column += 32) {
      const float sum = memory.results.merged(shares, head, column);
      output[column] = column == Results::kPeak ? shares.peak : sum;
    }
  }
}

// A graph is recorded before the rows' lengths are known, and blocks for all the splits that they might have would take
// longer to start than short rows take to attend. So each block counts the splits, and takes its share.
template <int kDim>
__global__ void __launch_bounds__(WarpResults<kDim>::kWarps * 32)
    attend_split(Attend op, const Batch* batch, uint32_t head_sets, float scale) {
  constexpr uint32_t kOwnRows = kMaxRoundRows / (WarpResults<kDim>::kWarps * 32);
  __shared__ uint16_t splits_before[kMaxRoundRows + 1];
  release_next_kernel();
  uint32_t counts[kOwnRows];
  uint32_t own = 0;
#pragma unroll
  for (uint32_t i = 0; i < kOwnRows; ++i) {
    const uint32_t row = kOwnRows * threadIdx.x + i;
    own += counts[i] = row < batch->rows ? Cuts(op, batch->position_of(row)).splits() : 0;
  }
  uint32_t sum = block_sum_before(own);
  if (threadIdx.x == 0) splits_before[0] = 0;
#pragma unroll
  for (uint32_t i = 0; i < kOwnRows; ++i) splits_before[kOwnRows * threadIdx.x + i + 1] = sum += counts[i];
  __syncthreads();

  const uint32_t items = splits_before[kMaxRoundRows] * head_sets;
  const auto item_at = [&](uint32_t index) {
    const uint32_t split = index / head_sets;
    uint32_t row = 0;
#pragma unroll
    for (uint32_t stride = kMaxRoundRows / 2; stride > 0; stride /= 2) {
      if (splits_before[row + stride] <= split) row += stride;
    }
    return Item{row, split - splits_before[row], index % head_sets};
  };
  // A short row's time is that of its trips to memory, and its keys can set out before its query exists.
  constexpr uint32_t kCalledItems = 3;
  if (const uint32_t index = blockIdx.x + threadIdx.x / 4 * gridDim.x;
      threadIdx.x < 4 * kCalledItems && index < items) {
    call_to_l2(op, *batch, item_at(index), threadIdx.x % 4);
  }
  __syncwarp();
#pragma unroll 1
  for (uint32_t index = blockIdx.x; index < items; index += gridDim.x) {
    attend_to_split<kDim>(op, *batch, item_at(index), scale);
    __syncthreads();
  }
}

// A block is one head of one row, a thread one column.
__global__ void merge_splits(Attend op, const Batch* batch) {
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  const uint32_t head_dim = op.cache.head_dim;
  const uint32_t splits = Cuts(op, batch->position_of(row)).splits();
  const uint32_t stride = split_floats(head_dim);
  const float* first = split_at(op, row, blockIdx.x, 0);
  wait_for_inputs();

  float peak = -INFINITY;
  for (uint32_t i = threadIdx.x % 32; i < splits; i += 32) peak = fmaxf(peak, first[i * stride + head_dim]);
  peak = warp_reduce(peak, Larger{});
  float sum = 0;
  float total = 0;
#pragma unroll 8
  for (uint32_t i = 0; i < splits; ++i) {
    const float* split = first + i * stride;
    const float share = exp2f(split[head_dim] - peak);
    sum = fmaf(share, split[threadIdx.x], sum);
    total = fmaf(share, split[head_dim + 1], total);
  }
  float value = sum / total;
  if (op.gated) value = gated(value, op.query(row, blockIdx.x)[head_dim + threadIdx.x]);
  op.output.row(row)[Operand::place(blockIdx.x * head_dim + threadIdx.x)] = to_bf16(value);
  if (blockIdx.x == 0) clear_padding(op.output, row);
}

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const Attend& op) {
  constexpr size_t kShared = sizeof(FlashMemory<kDim>);
  const uint32_t kv_heads = op.cache.kv_heads;
  const float scale = op.scale * kLog2E;
  if (pass.role == Role::kPrefill) {
    if (queue.hopper) return hopper_attend(queue, pass, op);
    const dim3 grid(kv_heads, PromptQueries<kPromptWarps>::tiles(op, pass));
    return launch<attend_prompt<kDim>, kPromptWarps * 32, kShared>(queue, grid, op, pass, scale);
  }
  const uint32_t head_sets = kv_heads * divide_up(op.group_size(), 16);
  const uint32_t resident = card_attribute(cudaDevAttrMultiProcessorCount) *
                            (card_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / kShared);
  launch<attend_split<kDim>, WarpResults<kDim>::kWarps * 32, kShared>(
      queue, std::min(resident, head_sets * pass.rows * kMaxKeySplits), op, pass.batch, head_sets, scale);
  launch<merge_splits, kDim>(queue, dim3(op.heads(), pass.rows), op, pass.batch);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Attend& op) {
  const uint32_t head_dim = op.cache.head_dim;
  (head_dim == 64 ? attend<64> : head_dim == 128 ? attend<128> : attend<256>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
