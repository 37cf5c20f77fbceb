#include "host/generation/guides/reply_guide.h"

#include <algorithm>
#include <utility>

#include "core/text/grammar/vocabulary.h"

namespace tf::host {
namespace {

using core::TokenMask;
using core::grammar::allow;
using core::grammar::bar;
using Mask = std::shared_ptr<const TokenMask>;

struct Common : ReplyRules {
  explicit Common(ReplyRules rules) : ReplyRules(std::move(rules)) {
    if (forbids_calls) without_calls = all_but({});
    // Such a reply can neither end nor call before its reasoning has closed.
    while_reasoning = binds_answer() ? all_but(eos_tokens) : without_calls;
  }

  bool binds_answer() const { return format != nullptr || !forced_starts.empty(); }
  TokenMask no_tokens() const { return TokenMask((vocab_size + 31) / 32); }

  Mask all_but(const std::vector<int32_t>& tokens) const {
    TokenMask mask(no_tokens().size(), ~0U);
    for (const int32_t token : tokens) bar(mask, token);
    if (call_opener) bar(mask, *call_opener);
    return std::make_shared<const TokenMask>(std::move(mask));
  }

  Mask without_calls;
  Mask while_reasoning;
};

class ReplyGuide final : public core::Guide {
 public:
  enum class Part : uint8_t {
    kUndecided,  // reasoning may yet open
    kReasoning,
    kAfterMark,  // a newline may come first
    kAnswer,     // at its start, or within a forced one
    kFree
  };

  ReplyGuide(std::shared_ptr<const Common> common, Part part) : common_(std::move(common)), part_(part) {}

  Mask allowed() const override {
    const Common& rules = *common_;
    if (part_ == Part::kReasoning && !is_out_of_budget()) return rules.while_reasoning;
    if (part_ != Part::kReasoning && (part_ == Part::kFree || !rules.binds_answer())) return rules.without_calls;
    TokenMask mask = rules.no_tokens();
    if (part_ == Part::kReasoning) {
      allow(mask, reasoned_ == rules.thinking_budget && !rules.newlines.empty() ? rules.newlines[0]
                                                                                : rules.marks.value().close);
    } else if (rules.forced_starts.empty()) {
      mask = *rules.format->allowed();
      if (rules.call_opener && !rules.forbids_calls) allow(mask, *rules.call_opener);
    } else {
      for (const std::vector<int32_t>& start : rules.forced_starts) {
        if (begins(start)) allow(mask, start[answer_.size()]);
      }
    }
    if (part_ == Part::kUndecided) allow(mask, rules.marks.value().open);
    if (part_ == Part::kAfterMark) std::ranges::for_each(rules.newlines, [&](int32_t token) { allow(mask, token); });
    return std::make_shared<const TokenMask>(std::move(mask));
  }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    const Common& rules = *common_;
    const bool is_newline = std::ranges::count(rules.newlines, token) != 0;
    const auto next = std::make_shared<ReplyGuide>(*this);
    if (part_ == Part::kReasoning) {
      ++next->reasoned_;
      if (next->reasoning_end_.push(rules.bytes_of(token), token == rules.marks.value().close))
        next->part_ = Part::kAfterMark;
    } else if (part_ == Part::kUndecided && token == rules.marks.value().open) {
      next->part_ = Part::kReasoning;
    } else if (part_ == Part::kFree || !rules.binds_answer()) {
      if (!is_newline) next->part_ = Part::kFree;
    } else if (part_ == Part::kAfterMark && is_newline) {
      next->part_ = Part::kAnswer;
    } else if (rules.forced_starts.empty()) {
      return token == rules.call_opener ? nullptr : rules.format->after(token);
    } else {
      next->answer_.push_back(token);
      next->part_ = std::ranges::count(rules.forced_starts, next->answer_) != 0 ? Part::kFree : Part::kAnswer;
    }
    return next->part_ == Part::kFree && !rules.forbids_calls ? nullptr : next;
  }

 private:
  bool is_out_of_budget() const { return common_->thinking_budget && reasoned_ >= *common_->thinking_budget; }
  bool begins(const std::vector<int32_t>& start) const {
    return start.size() > answer_.size() && std::equal(answer_.begin(), answer_.end(), start.begin());
  }

  std::shared_ptr<const Common> common_;
  Part part_;
  uint32_t reasoned_ = 0;
  ReasoningEnd reasoning_end_;
  std::vector<int32_t> answer_;  // while it is forced
};

}  // namespace

std::shared_ptr<const core::Guide> reply_guide(ReplyRules rules) {
  using Part = ReplyGuide::Part;
  rules.forbids_calls = rules.forbids_calls && rules.call_opener;
  const auto common = std::make_shared<const Common>(std::move(rules));
  const std::optional<ReasoningMarks>& marks = common->marks;
  if (!common->binds_answer() && !common->forbids_calls && !(marks && common->thinking_budget)) return nullptr;
  Part part = marks ? Part::kUndecided : Part::kAnswer;
  if (marks && common->prompt_end == marks->open) part = Part::kReasoning;
  if (marks && common->prompt_end == marks->close && common->binds_answer()) part = Part::kAnswer;
  return std::make_shared<ReplyGuide>(common, part);
}

}  // namespace tf::host
