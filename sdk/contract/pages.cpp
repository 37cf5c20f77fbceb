#include "sdk/contract/pages.h"

#include <algorithm>

#include "sdk/base/limits.h"

namespace tf::sdk::contract {

Pages::Pages(const Trial& trial, const std::vector<Window>& windows, uint32_t kv_heads, uint32_t head_dim,
             bool with_past)
    : on_cuda_(trial.on_cuda()), kv_heads_(kv_heads), head_dim_(head_dim) {
  const auto last_page = [](const Window& window) { return (window.position + window.rows - 1) / kPageTokens; };
  for (const Window& window : windows) pages_per_lane_ = std::max(pages_per_lane_, last_page(window) + 1);
  table_.resize(size_t{lane_count(windows)} * pages_per_lane_);
  std::vector<uint32_t*> entries;
  for (const Window& window : windows) {
    for (uint32_t page = with_past ? 0 : window.position / kPageTokens; page <= last_page(window); ++page) {
      entries.push_back(&table_[window.lane * pages_per_lane_ + page]);
    }
  }
  const uint64_t seed = trial.seed("pages");
  for (size_t i = 1; i < entries.size(); ++i) std::swap(entries[i], entries[random_bits(seed, i) % (i + 1)]);
  for (uint32_t* entry : entries) *entry = count_++;
}

Table Pages::pool(float fill) const { return {count_, kv_heads_ * 2 * kPageTokens * head_dim_, fill}; }

size_t Pages::index(const Window& window, uint32_t position, Side side, uint32_t column) const {
  const size_t page = table_[window.lane * pages_per_lane_ + position / kPageTokens];
  const uint32_t token = position % kPageTokens;
  const uint32_t i = column % head_dim_;
  const size_t first = ((page * kv_heads_ + column / head_dim_) * 2 + side) * kPageTokens * head_dim_;
  return first + (side == kKey && !on_cuda_ ? i * kPageTokens + token : token * head_dim_ + i);
}

KvCache Pages::cache(Trial& trial, const Tensor& pool) const {
  return {{pool.as<uint16_t>(), trial.input(table_), pages_per_lane_, pool.width}, kv_heads_, head_dim_};
}

}  // namespace tf::sdk::contract
