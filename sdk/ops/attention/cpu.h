#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tf::sdk::cpu {

// One block's keys and values, in bf16. A page holds, for each KV head, keys as [head_dim, page_tokens] and then values
// as [page_tokens, head_dim], so that both products run along their outputs and sum in plain order.
struct KvPages {
  uint16_t* data = nullptr;
  size_t page_tokens = 0;  // at most kMaxPageTokens
  size_t kv_heads = 0;
  size_t head_dim = 0;

  static constexpr size_t kMaxPageTokens = 64;

  uint16_t* keys(size_t page, size_t kv_head) const {
    return data + (page * kv_heads + kv_head) * 2 * page_tokens * head_dim;
  }
  uint16_t* values(size_t page, size_t kv_head) const { return keys(page, kv_head) + page_tokens * head_dim; }
};

// key and value: [kv_heads, head_dim].
void store_kv(const KvPages& cache, std::span<const uint32_t> pages, size_t position, const float* key,
              const float* value);

// One query head over the first `length` tokens of a lane. query and out: [head_dim].
void attention(const KvPages& cache, std::span<const uint32_t> pages, size_t length, size_t kv_head, const float* query,
               float* out);

}  // namespace tf::sdk::cpu
