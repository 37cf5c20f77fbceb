// A paged KV cache for a trial's windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sdk/base/kv_cache.h"
#include "sdk/contract/streams.h"

namespace tf::sdk::contract {

// Pages lie in no order, and every entry of the page table that no window needs names one spare page.
class Pages {
 public:
  enum Side : uint8_t { kKey, kValue };

  // Pages for each window's own rows, and `with_past` for all positions before them too.
  Pages(const Trial& trial, const std::vector<Window>& windows, uint32_t kv_heads, uint32_t head_dim, bool with_past);

  // [pages, a page's values], to be placed as Layout::kBf16.
  Table pool(float fill) const;
  // Where in the pool's values the target keeps column `column` of a token's [kv_heads, head_dim].
  size_t index(const Window& window, uint32_t position, Side side, uint32_t column) const;

  // Makes the page table an input of the trial.
  KvCache cache(Trial& trial, const Tensor& pool) const;

 private:
  const bool on_cuda_;
  const uint32_t kv_heads_;
  const uint32_t head_dim_;
  uint32_t pages_per_lane_ = 0;
  uint32_t count_ = 1;
  std::vector<uint32_t> table_;
};

}  // namespace tf::sdk::contract
