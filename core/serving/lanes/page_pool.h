#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "abi/generate.h"
#include "core/serving/lanes/stream.h"

namespace tf::core {

// The host's count of the plugin's KV pages. A plugin without pages counts as having one, a context long, per lane.
class PagePool {
 public:
  PagePool(const tf_generate_plan& plan, const tf_generate_config& config, std::optional<uint64_t> pool_tokens)
      : page_tokens_(plan.page_tokens == 0 ? config.context : plan.page_tokens),
        growth_pages_(plan.page_tokens == 0 ? 0 : 1),
        total_(std::min(config.pool_tokens, pool_tokens.value_or(config.pool_tokens)) / page_tokens_) {}

  uint64_t used_tokens() const { return used_ * page_tokens_; }

  // Leaves each running lane a page to grow into, or the new stream would be evicted at once.
  bool can_admit(const Stream& stream, uint64_t running_lanes) const {
    return pages_for(stream.length()) + running_lanes * growth_pages_ <= total_ - used_;
  }
  // How many rows the stream could hold if it took every free page, less those that are promised to others.
  uint64_t reach(const Stream& stream, uint64_t promised = 0) const {
    return (stream.pages + total_ - used_ - promised) * page_tokens_;
  }
  uint64_t pages_lacking(const Stream& stream, uint64_t rows) const {
    return std::max(stream.pages, pages_for(rows)) - stream.pages;
  }

  // `rows` is within reach.
  void grow(Stream& stream, uint64_t rows) {
    const uint64_t pages = pages_lacking(stream, rows);
    used_ += pages;
    stream.pages += pages;
  }
  void release(Stream& stream) {
    used_ -= stream.pages;
    stream.pages = 0;
  }

 private:
  uint64_t pages_for(uint64_t rows) const { return (rows + page_tokens_ - 1) / page_tokens_; }

  uint64_t page_tokens_;
  uint64_t growth_pages_;
  uint64_t total_;
  uint64_t used_ = 0;
};

}  // namespace tf::core
