#include "host/generation/reply_parser.h"

#include <string_view>

namespace tf::host {
namespace {

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }

}  // namespace

ReplyParser::ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks,
                         std::span<const int32_t> prompt, const std::vector<std::string>& stops)
    : tokenizer_(tokenizer), decoder_(tokenizer, core::SpecialTokens::kSkip), marks_(marks), stops_(stops) {
  if (marks_) part_ = leaves_reasoning_open(prompt) ? Part::kReasoning : Part::kUndecided;
}

Delta ReplyParser::push(int32_t token) {
  Delta delta{.reasoning = {}, .content = {}, .tokens = {token}};
  if (part_ == Part::kReasoning) ++reasoning_tokens_;
  if (part_ == Part::kUndecided && token == marks_->open) {
    ++reasoning_tokens_;
    cross_mark(Part::kReasoning, delta);
  } else if (part_ == Part::kReasoning && token == marks_->close) {
    cross_mark(Part::kContent, delta);
  } else if (has_text(token)) {
    if (part_ == Part::kUndecided && !is_blank(tokenizer_.token_bytes(token))) part_ = Part::kContent;
    add_text(decoder_.push(token), delta);
  }
  return delta;
}

Delta ReplyParser::flush() {
  Delta delta;
  add_text(decoder_.finish(), delta);
  delta.content += stops_.flush();
  return delta;
}

// A model's head may have more rows than its tokenizer has tokens.
bool ReplyParser::has_text(int32_t token) const { return token < tokenizer_.vocab_size(); }

bool ReplyParser::leaves_reasoning_open(std::span<const int32_t> prompt) const {
  for (auto token = prompt.rbegin(); token != prompt.rend(); ++token) {
    if (*token == marks_->open) return true;
    if (!is_blank(tokenizer_.token_bytes(*token))) break;
  }
  return false;
}

void ReplyParser::add_text(std::string text, Delta& delta) {
  if (after_mark_) {
    text.erase(0, text.find_first_not_of('\n'));
    after_mark_ = text.empty();
  }
  if (part_ == Part::kReasoning) {
    delta.reasoning += text;
  } else {
    delta.content += stops_.push(text);
  }
}

void ReplyParser::cross_mark(Part next, Delta& delta) {
  add_text(decoder_.finish(), delta);
  part_ = next;
  after_mark_ = true;
}

}  // namespace tf::host
