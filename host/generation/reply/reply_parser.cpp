#include "host/generation/reply/reply_parser.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/util/ascii.h"
#include "host/generation/tools/strict_tools.h"

namespace tf::host {
namespace {

constexpr size_t kMostBytesBeforeLead = 64;

bool is_blank(std::string_view text) { return core::trim_ascii(text).empty(); }

}  // namespace

ReplyParser::ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks,
                         std::span<const int32_t> prompt, const std::vector<std::string>& stops,
                         std::optional<CallSyntax> calls)
    : tokenizer_(tokenizer),
      decoder_(tokenizer, core::SpecialTokens::kSkip),
      marks_(marks),
      calls_(std::move(calls)),
      stops_(stops) {
  if (marks_) part_ = leaves_reasoning_open(prompt) ? Part::kReasoning : Part::kUndecided;
}

Delta ReplyParser::push(int32_t token) {
  Delta delta{.reasoning = {}, .content = {}, .tokens = {token}};
  if (!(call_ && push_inside_call(token, delta)) && !stopped()) push_outside_call(token, delta);
  return delta;
}

Delta ReplyParser::flush() {
  Delta delta;
  if (call_) end_call({}, delta);
  if (has_called_ && calls_->only_one) return delta;
  add_text(decoder_.finish(), delta);
  if (!after_call_) delta.content += std::exchange(held_space_, {}) + stops_.flush();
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

void ReplyParser::push_outside_call(int32_t token, Delta& delta) {
  if (calls_ && token == calls_->open) {
    add_text(decoder_.finish(), delta);
    call_.emplace(OpenCall{});
    return;
  }
  if (part_ == Part::kReasoning) ++reasoning_tokens_;
  if (part_ == Part::kUndecided && token == marks_->open) {
    ++reasoning_tokens_;
    cross_mark(Part::kReasoning, delta);
  } else if ((part_ == Part::kReasoning || owes_closing_mark_) && token == marks_->close) {
    cross_mark(Part::kContent, delta);
    owes_closing_mark_ = false;
  } else if (has_text(token)) {
    std::string_view bytes = tokenizer_.token_bytes(token);
    if (part_ == Part::kUndecided && !is_blank(bytes)) part_ = Part::kContent;
    if (after_mark_) bytes.remove_prefix(std::min(bytes.find_first_not_of('\n'), bytes.size()));
    if (part_ != Part::kReasoning && !tokenizer_.is_special(token)) delta.content_bytes = bytes.size();
    add_text(decoder_.push(token), delta);
  }
}

bool ReplyParser::push_inside_call(int32_t token, Delta& delta) {
  const CallDialect& dialect = *calls_->dialect;
  const bool is_mark = token == calls_->open || token == calls_->close || (marks_ && token == marks_->close);
  if (is_mark && !(call_->has_lead && dialect.is_in_argument(call_->body))) {
    const bool closes = token == calls_->close;
    call_->tokens += closes ? 1 : 0;
    end_call(closes ? dialect.close : "", delta);
    return closes;
  }
  ++call_->tokens;
  // An argument that lost a special token would be wrong without anyone knowing.
  const bool is_special = has_text(token) && tokenizer_.is_special(token);
  if (is_mark || (is_special && call_->has_lead && dialect.is_in_argument(call_->body))) {
    call_->body.append(decoder_.finish()).append(tokenizer_.token_bytes(token));
  } else if (has_text(token)) {
    call_->body += decoder_.push(token);
  }
  if (call_->has_lead) return true;
  const std::string_view start = core::trim_ascii(call_->body);
  if (start.starts_with(dialect.lead)) {
    call_->has_lead = true;
    owes_closing_mark_ |= part_ == Part::kReasoning;
    part_ = Part::kContent;
  } else if (!dialect.lead.starts_with(start) || call_->body.size() > kMostBytesBeforeLead) {
    end_call({}, delta);
  }
  return true;
}

void ReplyParser::end_call(std::string_view closing_text, Delta& delta) {
  OpenCall ended = *std::exchange(call_, std::nullopt);
  // Without its lead, the text goes on from here, and so may a character.
  if (ended.has_lead || !closing_text.empty()) ended.body += decoder_.finish();
  std::optional<ToolCall> call = calls_->strict ? calls_->strict->parse(ended.body, *calls_->tools)
                                                : calls_->dialect->parse(ended.body, *calls_->tools);
  if (!call) {
    if (part_ == Part::kReasoning) reasoning_tokens_ += ended.tokens;
    if (part_ == Part::kUndecided) part_ = Part::kContent;
    return add_text(std::string(calls_->dialect->open).append(ended.body).append(closing_text), delta);
  }
  show(stops_.flush(), delta);
  held_space_.clear();
  has_called_ = after_call_ = true;
  delta.calls.push_back(std::move(*call));
}

void ReplyParser::add_text(std::string text, Delta& delta) {
  if (after_mark_) {
    text.erase(0, text.find_first_not_of('\n'));
    after_mark_ = text.empty();
  }
  if (part_ == Part::kReasoning) {
    delta.reasoning += text;
  } else {
    add_content(std::move(text), delta);
  }
}

// The white space between two calls is not searched for stop strings.
void ReplyParser::add_content(std::string text, Delta& delta) {
  if (after_call_) {
    held_space_ += text;
    if (is_blank(text)) return;
    text = std::exchange(held_space_, {});
    after_call_ = false;
  }
  show(stops_.push(text), delta);
}

void ReplyParser::show(const std::string& text, Delta& delta) {
  const size_t end = calls_ ? text.find_last_not_of(core::kAsciiSpace) + 1 : text.size();
  if (end > 0) delta.content.append(std::exchange(held_space_, {})).append(text, 0, end);
  held_space_.append(text, end);
}

void ReplyParser::cross_mark(Part next, Delta& delta) {
  add_text(decoder_.finish(), delta);
  part_ = next;
  after_mark_ = true;
}

}  // namespace tf::host
