#include "sdk/ops/ring_attention/cpu.h"

#include <algorithm>
#include <cmath>

#include "sdk/formats/floats.h"

namespace tf::sdk::cpu {

void store_kv(const KvRing& ring, size_t position, std::span<const float> key, std::span<const float> value) {
  std::ranges::transform(key, ring.row(position), float_to_bf16);
  std::ranges::transform(value, ring.row(position) + key.size(), float_to_bf16);
}

void ring_attention(const KvRing& ring, Range positions, size_t kv_head, const float* query, float sink, float* out) {
  const float scale = 1 / std::sqrt(static_cast<float>(ring.head_dim));
  float peak = sink;
  float total = 1;
  std::fill_n(out, ring.head_dim, 0.0F);
  for (size_t position = positions.begin; position < positions.end; ++position) {
    const uint16_t* key = ring.row(position) + kv_head * ring.head_dim;
    const uint16_t* value = key + ring.kv_heads * ring.head_dim;
    float score = 0;
    for (size_t i = 0; i < ring.head_dim; ++i) score += query[i] * bf16_to_float(key[i]);
    score *= scale;

    const float top = std::max(peak, score);
    const float shrink = std::exp(peak - top);
    const float weight = std::exp(score - top);
    peak = top;
    total = total * shrink + weight;
    for (size_t i = 0; i < ring.head_dim; ++i) out[i] = out[i] * shrink + weight * bf16_to_float(value[i]);
  }
  for (size_t i = 0; i < ring.head_dim; ++i) out[i] /= total;
}

}  // namespace tf::sdk::cpu
