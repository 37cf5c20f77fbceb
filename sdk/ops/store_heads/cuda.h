#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/kv_cache.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/ops/ring_attention/cuda.h"

namespace tf::sdk::cuda {

// A drafter's way into its cache. Norms each head of the queries (in place) and keys and turns it by its position,
// then stores keys and values. head_dim is 64 or 128.
struct StoreHeads {
  Rows queries{};  // may be absent
  Rows keys{};
  Rows values{};
  uint32_t head_dim = 0;
  const float* query_gain = nullptr;  // [head_dim]
  const float* key_gain = nullptr;    // [head_dim]; with the other, null for no norms
  float epsilon = 0;
  const float* frequencies = nullptr;  // [head_dim / 2]; null: nothing turns
  // One of these. The pages take a row at the position before its own, and so not the row at position 0.
  KvRing ring{};
  KvCache pages{};
};

void run(const Queue& queue, const Pass& pass, const StoreHeads& op);

}  // namespace tf::sdk::cuda
