// Keys and values, in bf16.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/base/limits.h"
#include "sdk/base/tensors.h"

namespace tf::sdk {

// Of every token. For each KV head a page holds keys and then values, each [kPageTokens, head_dim]. On the CPU the keys
// are [head_dim, kPageTokens], so that both of attention's products run along their outputs.
struct KvCache {
  Paged<uint16_t> pages{};
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;

  TF_HOST_DEVICE uint16_t* numbered_page(uint32_t number, uint32_t kv_head) const {
    return pages.numbered(number) + size_t{kv_head} * 2 * kPageTokens * head_dim;
  }
  TF_HOST_DEVICE uint16_t* page(uint32_t lane, uint32_t index, uint32_t kv_head) const {
    return numbered_page(pages.number(lane, index), kv_head);
  }
};

// Of each lane's latest tokens. A row is [keys then values, kv_heads, head_dim].
struct KvRing {
  Ring<uint16_t> rows{};
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
};

}  // namespace tf::sdk
