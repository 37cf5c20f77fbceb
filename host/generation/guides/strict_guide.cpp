#include "host/generation/guides/strict_guide.h"

#include <utility>

#include "core/text/grammar/masks.h"
#include "host/generation/tools/call_position.h"

namespace tf::host {
namespace {

struct Common {
  CallSyntax calls;
  std::optional<ReasoningMarks> marks;
  core::Tokenizer tokenizer;
  core::grammar::Masks masks;
};

class StrictGuide final : public core::Guide {
 public:
  StrictGuide(std::shared_ptr<Common> common, std::shared_ptr<const Guide> outer)
      : common_(std::move(common)), outer_(std::move(outer)) {}

  // Inside a call, the outer guide's mask can only be that of a forced start.
  std::shared_ptr<const core::TokenMask> allowed() const override {
    std::shared_ptr<const core::TokenMask> mask = outer_ ? outer_->allowed() : nullptr;
    return mask || !call_ || call_->is_free() ? mask : common_->masks.at(*call_);
  }

  // A call ends where it does for ReplyParser.
  std::shared_ptr<const Guide> after(int32_t token) const override {
    const CallSyntax& calls = common_->calls;
    auto next = std::make_shared<StrictGuide>(common_, outer_ ? outer_->after(token) : nullptr);
    const std::optional<ReasoningMarks>& marks = common_->marks;
    const bool is_mark = token == calls.open || token == calls.close || (marks && token == marks->close);
    const bool is_free = call_ && call_->is_free();
    const bool is_quoted = is_free && calls.dialect->is_in_argument(free_text_);
    if (call_ && (!is_mark || is_quoted)) {
      next->call_ = common_->masks.after(*call_, token);
      next->free_text_ = free_text_;
      const core::Tokenizer& tokenizer = common_->tokenizer;
      if (is_free && token < tokenizer.vocab_size() && (is_quoted || !tokenizer.is_special(token))) {
        next->free_text_ += tokenizer.token_bytes(token);
      }
    } else if (token == calls.open) {
      next->call_.emplace(*calls.strict);
    }
    return next;
  }

 private:
  std::shared_ptr<Common> common_;
  std::shared_ptr<const Guide> outer_;
  std::optional<CallPosition> call_;
  std::string free_text_;  // of a call to a tool that is not strict, whose arguments may quote the marks
};

}  // namespace

std::shared_ptr<const core::Guide> strict_guide(const CallSyntax& calls, std::optional<ReasoningMarks> marks,
                                                const core::Tokenizer& tokenizer,
                                                std::shared_ptr<const core::grammar::Vocabulary> vocabulary,
                                                std::shared_ptr<const core::Guide> outer) {
  core::grammar::Masks masks(std::move(vocabulary), {calls.close});
  return std::make_shared<StrictGuide>(std::make_shared<Common>(Common{calls, marks, tokenizer, std::move(masks)}),
                                       std::move(outer));
}

}  // namespace tf::host
