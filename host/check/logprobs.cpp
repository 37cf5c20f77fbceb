#include "host/check/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/device/sampler.h"
#include "core/util/error.h"

namespace tf::check {
namespace {

// An fp32 sum over the vocabulary may round at every term, and a few more steps round at the size of their operands.
double tolerance(size_t vocab, double largest_operand) {
  return std::numeric_limits<float>::epsilon() * (static_cast<double>(vocab) + 4 * largest_operand);
}

void require(bool holds, uint32_t position, const char* fault) {
  if (!holds) throw core::InputError(fmt::format("the logprobs at position {} {}", position, fault));
}

}  // namespace

void require_distribution(const tf_row_logprobs& row, int32_t chosen, uint32_t vocab, uint32_t position) {
  const uint32_t count = std::min<uint32_t>(vocab, TF_MAX_ALTERNATIVES);
  double total = 0;
  for (uint32_t i = 0; i < count; ++i) {
    require(row.tokens[i] >= 0 && std::cmp_less(row.tokens[i], vocab) && !std::isnan(row.values[i] + row.chosen),
            position, "are not all written");
    require(i == 0 || row.values[i] <= row.values[i - 1], position, "are not in order");
    total += std::exp(row.values[i]);
  }
  require(total <= 1 + tolerance(vocab, 1), position, "add up to more than 1");
  const auto place = static_cast<uint32_t>(std::find(row.tokens, row.tokens + count, chosen) - row.tokens);
  require(place < count ? row.chosen == row.values[place] : row.chosen <= row.values[count - 1], position,
          "are not for the token that follows");
}

void require_logprobs_of(std::span<const float> logits, const tf_row_logprobs& row, int32_t chosen, uint32_t position) {
  require(chosen >= 0 && std::cmp_less(chosen, logits.size()), position, "are for no token");
  const core::Logprobs wanted = core::logprobs_of(logits, chosen, TF_MAX_ALTERNATIVES);
  const auto agrees = [&](const core::Logprob& right, int32_t token, float value) {
    const double operands = std::abs(logits[right.token]) + std::abs(right.logprob);
    return token == right.token && std::abs(value - right.logprob) <= tolerance(logits.size(), operands);
  };
  bool all_agree = agrees(wanted.chosen, chosen, row.chosen);
  for (size_t i = 0; i < wanted.top.size(); ++i) all_agree &= agrees(wanted.top[i], row.tokens[i], row.values[i]);
  require(all_agree, position, "are not those of its logits");
}

}  // namespace tf::check
