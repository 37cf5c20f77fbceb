#include "core/text/grammar/json_guide.h"

#include <utility>

#include "core/text/grammar/masks.h"
#include "core/text/grammar/position.h"

namespace tf::core::grammar {
namespace {

struct Common {
  Grammar grammar;
  Masks masks;
};

class JsonGuide final : public Guide {
 public:
  JsonGuide(std::shared_ptr<Common> common, Position position)
      : common_(std::move(common)), position_(std::move(position)) {}

  std::shared_ptr<const TokenMask> allowed() const override { return common_->masks.at(position_); }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    if (common_->masks.is_end(token)) return nullptr;
    return std::make_shared<JsonGuide>(common_, common_->masks.after(position_, token));
  }

 private:
  std::shared_ptr<Common> common_;
  Position position_;
};

}  // namespace

std::shared_ptr<const Guide> json_guide(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens) {
  const auto common =
      std::make_shared<Common>(Common{std::move(grammar), Masks(std::move(vocabulary), std::move(eos_tokens))});
  return std::make_shared<JsonGuide>(common, Position(common->grammar));
}

}  // namespace tf::core::grammar
