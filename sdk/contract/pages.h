// A paged KV cache for a trial's windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sdk/contract/streams.h"
#include "sdk/ops/attention/cpu.h"
#ifdef TF_WITH_CUDA
#include "sdk/cuda/kv_cache.h"
#endif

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

  cpu::KvPages cpu_cache(const Tensor& pool) const;
  std::span<const uint32_t> pages_of(const Window& window) const;
#ifdef TF_WITH_CUDA
  // Makes the page table an input of the trial.
  cuda::KvCache cuda_cache(Trial& trial, const Tensor& pool) const;
#endif

 private:
  const bool on_cuda_;
  const uint32_t kv_heads_;
  const uint32_t head_dim_;
  uint32_t pages_per_lane_ = 0;
  uint32_t count_ = 1;
  std::vector<uint32_t> table_;
};

}  // namespace tf::sdk::contract
