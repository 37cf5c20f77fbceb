#include "sdk/ops/attention/cpu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sdk/formats/floats.h"
#include "sdk/ops/simd.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/attention/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

template <size_t kVectors>
void add_columns(std::span<const float> weights, const uint16_t* rows, size_t stride, float* sums) {
  const Floats d;
  const hn::Rebind<uint16_t, Floats> halves;
  const hn::Rebind<uint32_t, Floats> words;
  const size_t lanes = hn::Lanes(d);
  hn::Vec<Floats> total[kVectors];
  TF_UNROLL
  for (size_t v = 0; v < kVectors; ++v) total[v] = hn::LoadU(d, sums + v * lanes);
  for (const float weight : weights) {
    TF_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(halves, rows + v * lanes)));
      total[v] = hn::MulAdd(hn::Set(d, weight), hn::BitCast(d, bits), total[v]);
    }
    rows += stride;
  }
  TF_UNROLL
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(total[v], d, sums + v * lanes);
}

// sums[j] += weights[i] * rows[i * stride + j], in the order of i.
void add_weighted_rows(std::span<const float> weights, const uint16_t* rows, size_t stride, std::span<float> sums) {
  const size_t lanes = hn::Lanes(Floats());
  size_t j = 0;
  for (; j + 8 * lanes <= sums.size(); j += 8 * lanes) add_columns<8>(weights, rows + j, stride, &sums[j]);
  for (; j + 4 * lanes <= sums.size(); j += 4 * lanes) add_columns<4>(weights, rows + j, stride, &sums[j]);
  for (; j + lanes <= sums.size(); j += lanes) add_columns<1>(weights, rows + j, stride, &sums[j]);
  for (size_t i = 0; j < sums.size() && i < weights.size(); ++i) {
    for (size_t k = j; k < sums.size(); ++k) sums[k] += weights[i] * bf16_to_float(rows[i * stride + k]);
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(add_weighted_rows);

void store_kv(const KvPages& cache, std::span<const uint32_t> pages, size_t position, const float* key,
              const float* value) {
  const size_t page = pages[position / cache.page_tokens];
  const size_t slot = position % cache.page_tokens;
  for (size_t head = 0; head < cache.kv_heads; ++head) {
    for (size_t i = 0; i < cache.head_dim; ++i) {
      cache.keys(page, head)[i * cache.page_tokens + slot] = float_to_bf16(*key++);
      cache.values(page, head)[slot * cache.head_dim + i] = float_to_bf16(*value++);
    }
  }
}

// A running softmax, one page at a time: where it is cut follows from `length` alone.
void attention(const KvPages& cache, std::span<const uint32_t> pages, size_t length, size_t kv_head, const float* query,
               float* out) {
  const auto add_rows = HWY_DYNAMIC_DISPATCH(add_weighted_rows);
  const float scale = 1 / std::sqrt(static_cast<float>(cache.head_dim));
  const std::span<float> sums(out, cache.head_dim);
  std::fill(sums.begin(), sums.end(), 0.0F);
  float top = -std::numeric_limits<float>::infinity();
  float total = 0;
  for (size_t first = 0; first < length; first += cache.page_tokens) {
    const size_t page = pages[first / cache.page_tokens];
    std::array<float, KvPages::kMaxPageTokens> storage{};
    const std::span<float> scores(storage.data(), std::min(cache.page_tokens, length - first));
    add_rows({query, cache.head_dim}, cache.keys(page, kv_head), cache.page_tokens, scores);

    const float page_top = *std::max_element(scores.begin(), scores.end());
    if (page_top > top) {
      const float shrink = std::exp((top - page_top) * scale);
      for (float& sum : sums) sum *= shrink;
      total *= shrink;
      top = page_top;
    }
    for (float& score : scores) {
      score = std::exp((score - top) * scale);
      total += score;
    }
    add_rows(scores, cache.values(page, kv_head), cache.head_dim, sums);
  }
  for (float& sum : sums) sum /= total;
}

}  // namespace tf::sdk::cpu
#endif
