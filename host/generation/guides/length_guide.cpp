#include "host/generation/guides/length_guide.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/text/grammar/vocabulary.h"

namespace tf::host {
namespace {

using Mask = std::shared_ptr<const core::TokenMask>;

class LengthGuide final : public core::Guide {
 public:
  LengthGuide(Mask going_on, uint32_t left, std::shared_ptr<const Guide> inner)
      : going_on_(std::move(going_on)), left_(left), inner_(std::move(inner)) {}

  Mask allowed() const override {
    const Mask inner = inner_ ? inner_->allowed() : nullptr;
    if (!inner) return going_on_;
    core::TokenMask both(going_on_->size());
    std::ranges::transform(*inner, *going_on_, both.begin(), std::bit_and());
    const bool is_empty = std::ranges::all_of(both, [](uint32_t word) { return word == 0; });
    return is_empty ? inner : std::make_shared<const core::TokenMask>(std::move(both));
  }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    std::shared_ptr<const Guide> inner = inner_ ? inner_->after(token) : nullptr;
    return left_ == 1 ? inner : std::make_shared<LengthGuide>(going_on_, left_ - 1, std::move(inner));
  }

 private:
  Mask going_on_;
  uint32_t left_;
  std::shared_ptr<const Guide> inner_;
};

}  // namespace

std::shared_ptr<const core::Guide> length_guide(uint32_t min_tokens, const std::vector<int32_t>& end_tokens,
                                                uint32_t vocab_size, std::shared_ptr<const core::Guide> inner) {
  core::TokenMask going_on((vocab_size + 31) / 32, ~0U);
  for (const int32_t token : end_tokens) core::grammar::bar(going_on, token);
  return std::make_shared<LengthGuide>(std::make_shared<const core::TokenMask>(std::move(going_on)), min_tokens,
                                       std::move(inner));
}

}  // namespace tf::host
