#include "core/serving/lanes/row_logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tf::core {

static_assert(kMaxTopLogprobs <= TF_MAX_ALTERNATIVES);

std::runtime_error non_finite_logits(uint32_t position) {
  return std::runtime_error(fmt::format("the model gave non-finite logits at position {}", position));
}

Logprobs read_logprobs(const tf_row_logprobs& row, const Stream& stream, int32_t token, uint32_t position,
                       uint32_t vocab_size) {
  const auto read = [&](int32_t id, float value) {
    if (std::isnan(value)) throw non_finite_logits(position);
    if (id < 0 || std::cmp_greater_equal(id, vocab_size)) {
      throw std::runtime_error(fmt::format("the plugin gave a logprob for token {}, which is out of range", id));
    }
    return Logprob{id, std::clamp(value, std::numeric_limits<float>::lowest(), 0.0F)};
  };
  Logprobs logprobs{read(token, row.chosen), {}};
  logprobs.top.resize(std::min(stream.request.top_logprobs, vocab_size));
  for (size_t i = 0; i < logprobs.top.size(); ++i) logprobs.top[i] = read(row.tokens[i], row.values[i]);
  return logprobs;
}

}  // namespace tf::core
