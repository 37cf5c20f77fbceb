#pragma once

#include <cstdint>

#include "sdk/base/kv_cache.h"
#include "sdk/program/op.h"

namespace tf::sdk {

// Causal attention over a cache that already holds the batch's own rows. On CUDA head_dim is 64, 128 or 256.
struct Attend {
  static constexpr const char* kName = "attention";

  Rows queries{};
  KvCache cache{};
  Operand output{};
  bool gated = false;       // each head of `queries` is its query and then a gate: output *= sigmoid(gate)
  float scale = 0;          // on the scores; positive, and usually 1 / sqrt(head_dim)
  uint32_t window = 0;      // a row sees this many keys, its own the last; 0 for all
  uint32_t first_key = 0;   // keys before this position are never seen, and no row may lie before it
  float* splits = nullptr;  // CUDA's, taken by plan(): [round rows, heads, kMaxKeySplits, split_floats]

  TF_HOST_DEVICE uint32_t heads() const { return output.width / cache.head_dim; }
  TF_HOST_DEVICE uint32_t group_size() const { return heads() / cache.kv_heads; }
  TF_HOST_DEVICE const float* query(uint32_t row, uint32_t head) const {
    return queries.row(row) + head * (gated ? 2 : 1) * cache.head_dim;
  }
  // The first key that a row sees. Whatever lies before it in the cache may be garbage.
  TF_HOST_DEVICE uint32_t oldest_key(uint32_t position) const {
    if (position < first_key) return position;  // keeps a misplaced row inside its pages
    return window != 0 && position - first_key >= window ? position - window + 1 : first_key;
  }

  void plan(StepBuilder& build);
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const Attend& op);
}

namespace cuda {

// A decode row's keys are cut into at most this many splits, by its own position alone.
inline constexpr uint32_t kMaxKeySplits = 64;
// A split's length, for so many keys from the start of a page. Short splits spread a lone row over the card, and long
// ones leave less to merge. Each KV head takes a block for each split, and about 24 blocks a row are enough.
TF_HOST_DEVICE constexpr uint32_t split_keys(uint32_t keys, uint32_t kv_heads) {
  const uint32_t pages = divide_up(keys, kPageTokens);
  if (pages > 8 * kMaxKeySplits) return divide_up(pages, kMaxKeySplits) * kPageTokens;
  const uint32_t wanted = pages * kv_heads / 24;
  return (wanted < 2 ? 2 : wanted < 8 ? wanted : 8) * kPageTokens;
}
// A split's weighted values, then its largest score and its total weight. Padding makes whole sectors of them, which L2
// need not read before it writes.
TF_HOST_DEVICE constexpr uint32_t split_floats(uint32_t head_dim) { return head_dim + 8; }
// The keys that a block stages at once. Two whole pages of the widest heads would not fit 99 KiB.
TF_HOST_DEVICE constexpr uint32_t tile_keys(uint32_t head_dim) { return kPageTokens / (head_dim > 128 ? 2 : 1); }
// A prefill weighs twice as many at once, and stages their keys and their values by turns.
TF_HOST_DEVICE constexpr uint32_t prompt_tile_keys(uint32_t head_dim) { return 2 * tile_keys(head_dim); }

void run(const Queue& queue, const Pass& pass, const Attend& op);

void decode_attend(const Queue& queue, const Pass& pass, const Attend& op);
// A prefill on Hopper's warpgroups, with the same bits.
void hopper_attend(const Queue& queue, const Pass& pass, const Attend& op);

}  // namespace cuda
}  // namespace tf::sdk
