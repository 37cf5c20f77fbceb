#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "sdk/engine/limits.h"

namespace tf::sdk::cuda {

// One attention block's share of the paged pool.
struct KvCache {
  uint16_t* data = nullptr;              // bf16 [pages, kv_heads, keys then values, kPageTokens, head_dim]
  const uint32_t* page_table = nullptr;  // [lanes, pages_per_lane]
  uint32_t pages_per_lane = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;

  __host__ __device__ size_t page_values() const { return size_t{kv_heads} * 2 * kPageTokens * head_dim; }
  // Where in the pool the lane's page `index` is.
  __host__ __device__ uint32_t page_number(uint32_t lane, uint32_t index) const {
    return page_table[lane * pages_per_lane + index];
  }
  // One head's keys and values.
  __host__ __device__ uint16_t* numbered_page(uint32_t number, uint32_t kv_head) const {
    return data + number * page_values() + size_t{kv_head} * 2 * kPageTokens * head_dim;
  }
  __host__ __device__ uint16_t* page(uint32_t lane, uint32_t index, uint32_t kv_head) const {
    return numbered_page(page_number(lane, index), kv_head);
  }
};

}  // namespace tf::sdk::cuda
