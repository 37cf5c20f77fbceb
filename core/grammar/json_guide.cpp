#include "core/grammar/json_guide.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "core/grammar/position.h"

namespace tf::core::grammar {
namespace {

constexpr size_t kMostMasks = 512;  // 8 MiB for 131,072 tokens

struct Common {
  Grammar grammar;
  std::shared_ptr<const Vocabulary> vocabulary;
  std::vector<int32_t> eos_tokens;
  std::unordered_map<uint64_t, std::shared_ptr<const TokenMask>> masks = {};
  Vocabulary::Memory memory = {};
};

class JsonGuide final : public Guide {
 public:
  JsonGuide(std::shared_ptr<Common> common, Position position)
      : common_(std::move(common)), position_(std::move(position)) {}

  std::shared_ptr<const TokenMask> allowed() const override {
    const uint64_t key = position_.key(common_->vocabulary->longest());
    if (const auto known = common_->masks.find(key); known != common_->masks.end()) return known->second;
    TokenMask mask = common_->vocabulary->allowed(position_, common_->memory);
    if (position_.may_end()) {
      for (const int32_t token : common_->eos_tokens) allow(mask, token);
    }
    if (std::ranges::all_of(mask, [](uint32_t word) { return word == 0; })) {
      throw std::runtime_error("the model has no token that goes on as the schema requires");
    }
    if (common_->masks.size() == kMostMasks) common_->masks.clear();
    return common_->masks[key] = std::make_shared<const TokenMask>(std::move(mask));
  }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    if (std::ranges::count(common_->eos_tokens, token) != 0) return nullptr;
    Position next = position_;
    if (!next.push(common_->vocabulary->bytes(token))) throw std::runtime_error("a token has left the schema");
    return std::make_shared<JsonGuide>(common_, std::move(next));
  }

 private:
  std::shared_ptr<Common> common_;
  Position position_;
};

}  // namespace

std::shared_ptr<const Guide> json_guide(Grammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens) {
  const auto common =
      std::make_shared<Common>(Common{std::move(grammar), std::move(vocabulary), std::move(eos_tokens)});
  return std::make_shared<JsonGuide>(common, Position(common->grammar));
}

}  // namespace tf::core::grammar
