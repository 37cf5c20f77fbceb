#include "host/generation/reply/reply_stats.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tf::host {
namespace {

// As vLLM names it.
std::string_view name_of(core::FinishReason reason) {
  if (reason == core::FinishReason::kLength) return "length";
  if (reason == core::FinishReason::kCancelled) return "abort";
  return reason == core::FinishReason::kFailed ? "error" : "stop";
}

}  // namespace

Histogram::Histogram(int least, int most) {
  for (int power = least; power <= most; ++power) {
    const double scale = std::pow(10, std::abs(power));
    // Dividing gives the double that is written 0.005, which multiplying need not.
    for (const double step : {1, 2, 5}) bounds.push_back(power < 0 ? step / scale : step * scale);
  }
  counts.resize(bounds.size() + 1);
}

void Histogram::add(double value) {
  ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
  sum += value;
}

void ReplyStats::add(const core::Finish& finish) {
  const std::lock_guard lock(mutex_);
  ++totals_.by_reason[name_of(finish.reason)];
  if (finish.tokens.empty()) return;
  const auto generated = static_cast<double>(finish.tokens.size());
  totals_.cached_tokens += finish.cached_tokens;
  totals_.prompt_tokens.add(finish.prompt_tokens);
  totals_.generated_tokens.add(generated);
  totals_.queue_seconds.add(finish.time_to_first_token - finish.prefill_seconds);
  totals_.prefill_seconds.add(finish.prefill_seconds);
  totals_.first_token_seconds.add(finish.time_to_first_token);
  totals_.decode_seconds.add(finish.decode_seconds);
  if (generated > 1) totals_.token_seconds.add(finish.decode_seconds / (generated - 1));
  totals_.whole_seconds.add(finish.time_to_first_token + finish.decode_seconds);
}

ReplyTotals ReplyStats::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

std::string summarize(const core::Finish& finish) {
  std::string text =
      fmt::format("prompt={} cached={} generated={} finish={} first_token_s={:.3f}", finish.prompt_tokens,
                  finish.cached_tokens, finish.tokens.size(), name_of(finish.reason), finish.time_to_first_token);
  if (finish.decode_seconds > 0) {
    text += fmt::format(" tokens_per_s={:.1f}", static_cast<double>(finish.tokens.size() - 1) / finish.decode_seconds);
  }
  if (finish.heat_wait_seconds > 0) text += fmt::format(" heat_wait_s={:.1f}", finish.heat_wait_seconds);
  return text;
}

}  // namespace tf::host
