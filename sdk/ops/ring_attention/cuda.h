#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// Each lane's latest keys and values for one layer, by position.
struct KvRing {
  uint16_t* data = nullptr;  // bf16 [lanes, rows, keys then values, kv_heads, head_dim]
  uint32_t rows = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;

  __host__ __device__ uint32_t row_values() const { return 2 * kv_heads * head_dim; }
  __host__ __device__ uint16_t* row(uint32_t lane, uint32_t position) const {
    return data + (size_t{lane} * rows + position % rows) * row_values();
  }
};

// Each row sees all of its own run, which the ring already holds, and what lies less than `window` behind it.
// head_dim is 64 or 128.
struct RingAttend {
  Rows queries;
  KvRing ring;
  uint32_t window = 0;
  const float* sinks = nullptr;  // [heads] or null: scores with no value
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const RingAttend& op);

}  // namespace tf::sdk::cuda
