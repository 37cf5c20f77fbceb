#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/serving/request.h"

namespace tf::host {

struct Histogram {
  // Its bounds are 1, 2 and 5 times each power of ten from 10^least to 10^most.
  Histogram(int least, int most);
  void add(double value);

  std::vector<double> bounds;
  std::vector<uint64_t> counts;  // of the values up to each bound and above the one before; then of the rest
  double sum = 0;
};

struct ReplyTotals {
  std::map<std::string_view, uint64_t> by_reason = {{"stop", 0}, {"length", 0}, {"abort", 0}, {"error", 0}};
  // The rest are of the replies that got a token.
  uint64_t cached_tokens = 0;
  Histogram prompt_tokens{0, 6};
  Histogram generated_tokens{0, 5};
  Histogram queue_seconds{-3, 2};
  Histogram prefill_seconds{-3, 2};
  Histogram first_token_seconds{-3, 2};
  Histogram decode_seconds{-2, 3};
  Histogram token_seconds{-4, 0};
  Histogram whole_seconds{-2, 3};
};

// How one model's replies have gone. Any thread may call it.
class ReplyStats {
 public:
  void add(const core::Finish& finish);
  ReplyTotals totals() const;

 private:
  mutable std::mutex mutex_;
  ReplyTotals totals_;
};

// For the log: counts and times, and none of the text.
std::string summarize(const core::Finish& finish);

}  // namespace tf::host
