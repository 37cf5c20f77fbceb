#include "sdk/ops/sample/cuda_steer.h"

#include <algorithm>
#include <bit>

#include "sdk/ops/sample/steer.h"

namespace tf::sdk::cuda {

size_t steering_words(uint32_t vocab, uint32_t listed_tokens) { return mask_words(vocab) + size_t{3} * listed_tokens; }

bool Steer::add(uint32_t row, const tf_steering& steering, std::span<uint32_t> to) {
  if (count == kMaxRoundRows || used_words + steering_words(logits.width, steering.count) > to.size()) return false;
  const std::span tokens(steering.tokens, steering.count);
  const auto listed =
      static_cast<uint32_t>(std::ranges::count_if(tokens, [&](int32_t token) { return allows(steering, token); }));
  const uint32_t masked = steering.mask != nullptr ? mask_words(logits.width) : 0;
  uint32_t* next = std::copy_n(steering.mask, masked, to.data() + used_words);
  for (uint32_t i = 0; i < steering.count; ++i) {
    if (!allows(steering, tokens[i])) continue;
    next[0] = tokens[i];
    next[listed] = std::bit_cast<uint32_t>(steering.penalties[i]);
    next[size_t{2} * listed] = std::bit_cast<uint32_t>(steering.biases[i]);
    ++next;
  }
  rows[count++] = {row, used_words, masked, listed};
  used_words += masked + 3 * listed;
  return true;
}

}  // namespace tf::sdk::cuda
