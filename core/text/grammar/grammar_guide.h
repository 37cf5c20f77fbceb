#pragma once

#include <memory>
#include <utility>

#include "core/text/grammar/grammar.h"
#include "core/text/grammar/masks.h"
#include "core/text/guide.h"

namespace tf::core::grammar {

// Follows a reply through a grammar. `Place` is a Position, or reads bytes as one does.
template <typename Place>
class GrammarGuide final : public Guide {
 public:
  struct Common {
    Grammar grammar;
    Masks masks;
  };

  static std::shared_ptr<const Guide> start(Grammar grammar, Masks masks) {
    const auto common = std::make_shared<Common>(Common{std::move(grammar), std::move(masks)});
    return std::make_shared<GrammarGuide>(common, Place(common->grammar));
  }

  GrammarGuide(std::shared_ptr<Common> common, Place place) : common_(std::move(common)), place_(std::move(place)) {}

  std::shared_ptr<const TokenMask> allowed() const override { return common_->masks.at(place_); }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    if (common_->masks.is_end(token)) return nullptr;
    return std::make_shared<GrammarGuide>(common_, common_->masks.after(place_, token));
  }

 private:
  std::shared_ptr<Common> common_;
  Place place_;
};

}  // namespace tf::core::grammar
