#include "core/serving/lanes/steerer.h"

#include <algorithm>

namespace tf::core {

Steerer::Steerer(const LaneRequest& request, std::span<const int32_t> prompt)
    : wanted_(request.penalties), guide_(request.guide), mask_(guide_ ? guide_->allowed() : nullptr) {
  std::vector<bool> is_in_prompt;
  const auto note = [&](int32_t token) {
    if (static_cast<size_t>(token) >= is_in_prompt.size()) is_in_prompt.resize(size_t{2} * token + 1);
    if (!is_in_prompt[token]) tokens_.push_back(token);
    is_in_prompt[token] = true;
  };
  if (wanted_.repetition != 1) std::ranges::for_each(prompt, note);
  const auto repeats = [&](size_t token) { return token < is_in_prompt.size() && is_in_prompt[token]; };
  for (const LogitBias& given : request.biases()) {
    if (!repeats(given.token)) tokens_.push_back(given.token);
  }
  std::ranges::sort(tokens_);
  for (const int32_t token : tokens_) penalties_.push_back(repeats(token) ? wanted_.repetition : 1);
  biases_.resize(tokens_.size());
  is_in_reply_.resize(tokens_.size());
  for (const LogitBias& given : request.biases()) biases_[list(given.token)] = given.bias;
}

void Steerer::push(int32_t token) {
  if (wanted_.presence != 0 || wanted_.frequency != 0 || wanted_.repetition != 1) {
    const size_t at = list(token);
    penalties_[at] = wanted_.repetition;
    biases_[at] -= wanted_.frequency + (is_in_reply_[at] != 0 ? 0 : wanted_.presence);
    is_in_reply_[at] = 1;
  }
  if (guide_ == nullptr) return;
  guide_ = guide_->after(token);
  mask_ = guide_ ? guide_->allowed() : nullptr;
}

tf_steering Steerer::abi() const {
  return {.size = TF_STEERING_SIZE,
          .count = static_cast<uint32_t>(tokens_.size()),
          .tokens = tokens_.data(),
          .penalties = penalties_.data(),
          .biases = biases_.data(),
          .mask = mask_ ? mask_->data() : nullptr};
}

size_t Steerer::list(int32_t token) {
  const ptrdiff_t at = std::ranges::lower_bound(tokens_, token) - tokens_.begin();
  if (at == std::ssize(tokens_) || tokens_[at] != token) {
    tokens_.insert(tokens_.begin() + at, token);
    penalties_.insert(penalties_.begin() + at, 1);
    biases_.insert(biases_.begin() + at, 0);
    is_in_reply_.insert(is_in_reply_.begin() + at, 0);
  }
  return at;
}

}  // namespace tf::core
