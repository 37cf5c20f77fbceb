#include "sdk/ops/attention/attention.h"
#include "sdk/ops/attention/prompt.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kPromptWarps = 8;

// One staging tile holds a tile's keys and the other its values, and each is copied while the other is used. Tiles lie
// at fixed positions. Tokens outside the queries' keys are read as zeros, and their pages are not looked up.
template <int kDim>
__global__ void __launch_bounds__(kPromptWarps * 32) attend_prompt(Attend op, Pass pass, float scale) {
  constexpr uint32_t kKeys = prompt_tile_keys(kDim);
  constexpr uint32_t kSegments = KvTile<kDim>::kSegments;
  constexpr uint32_t kRowsAtOnce = kPromptWarps * 32 / kSegments;
  static_assert(kRowsAtOnce % 8 == 0);
  auto* tiles = dynamic_shared<KvTile<kDim>>();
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

template <int kDim>
void attend(const Queue& queue, const Pass& pass, const Attend& op) {
  const dim3 grid(op.cache.kv_heads, PromptQueries<kPromptWarps>::tiles(op, pass));
  launch<attend_prompt<kDim>, kPromptWarps * 32, 2 * sizeof(KvTile<kDim>)>(queue, grid, op, pass, op.scale * kLog2E);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Attend& op) {
  if (pass.role == Role::kDecode) return decode_attend(queue, pass, op);
  if (queue.hopper) return hopper_attend(queue, pass, op);
  const uint32_t head_dim = op.cache.head_dim;
  (head_dim == 64 ? attend<64> : head_dim == 128 ? attend<128> : attend<256>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
