#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/kv_cache.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// A decode row's keys are cut into at most this many splits, by its own position alone.
inline constexpr uint32_t kMaxKeySplits = 64;

constexpr bool has_attention_kernel(uint32_t head_dim) { return head_dim == 64 || head_dim == 128; }
// A split's weighted values, then its largest score and its total weight.
__host__ __device__ constexpr uint32_t split_floats(uint32_t head_dim) { return head_dim + 2; }

// Causal attention over a cache that already holds the batch's own rows.
struct Attend {
  Rows queries;
  KvCache cache;
  float* splits = nullptr;  // [kMaxRoundRows, heads, kMaxKeySplits, split_floats]
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const Attend& op);

}  // namespace tf::sdk::cuda
