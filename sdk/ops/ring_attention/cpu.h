#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// One lane's latest keys and values for one layer, by position.
struct KvRing {
  uint16_t* data = nullptr;  // bf16 [rows, keys then values, kv_heads, head_dim]
  size_t rows = 0;
  size_t kv_heads = 0;
  size_t head_dim = 0;

  size_t row_values() const { return 2 * kv_heads * head_dim; }
  uint16_t* row(size_t position) const { return data + position % rows * row_values(); }
};

// key and value: [kv_heads, head_dim].
void store_kv(const KvRing& ring, size_t position, std::span<const float> key, std::span<const float> value);

// One query head over `positions`. `sink` is a score with no value; minus infinity for none. query and out: [head_dim].
void ring_attention(const KvRing& ring, Range positions, size_t kv_head, const float* query, float sink, float* out);

}  // namespace tf::sdk::cpu
