#include "host/generation/reply/reply_scanner.h"

#include <algorithm>
#include <utility>

#include "host/generation/tools/blanks.h"

namespace tf::host {
namespace {

using Kind = ReplyScanner::Step::Kind;
using State = CallScanner::State;

// Each byte of a token follows the one before in memory.
void add_byte(Kind kind, const char* byte, ReplyScanner::Steps& steps) {
  if (steps.empty() || steps.back().kind != kind) return steps.push_back({kind, {byte, 1}});
  steps.back().bytes = {steps.back().bytes.data(), steps.back().bytes.size() + 1};
}

}  // namespace

ReplyScanner::ReplyScanner(core::Tokenizer tokenizer, std::optional<ReasoningMarks> marks,
                           std::span<const int32_t> prompt, std::optional<CallSyntax> calls)
    : tokenizer_(std::move(tokenizer)), marks_(marks), calls_(std::move(calls)) {
  if (!marks_) return;
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](int32_t id) { return !is_blank(bytes_of(id)); });
  part_ = last != prompt.rend() && *last == marks_->open ? Part::kReasoning : Part::kUndecided;
}

ReplyScanner::Steps ReplyScanner::push(int32_t token) {
  Steps steps;
  const std::string_view bytes = bytes_of(token);
  if (bytes.empty()) return steps;
  const bool is_closer = marks_ && token == marks_->close;
  const bool is_mark = is_closer || (calls_ && (token == calls_->open || token == calls_->close));
  const bool is_special = tokenizer_.is_special(token);
  const bool ends_reasoning = is_reasoning() && reasoning_end_.push(bytes, is_closer);
  const bool is_mention = is_closer && is_reasoning() && !ends_reasoning;
  // An argument that lost a special token would be wrong without anyone knowing.
  const bool is_quoted = is_mention || ((is_mark || is_special) && call_ && !ends_reasoning && call_->quotes(bytes));
  if (!is_quoted && (is_mark || (marks_ && token == marks_->open && !call_))) {
    push_mark(token, steps);
  } else if (is_quoted || !is_special) {
    push_text(bytes, steps);
  }
  if (part_ == Part::kUndecided && !is_blank(bytes)) part_ = Part::kAnswer;
  return steps;
}

ReplyScanner::Steps ReplyScanner::finish() {
  Steps steps;
  end_call(steps);
  return steps;
}

// A model's head may have more rows than its tokenizer has tokens.
std::string_view ReplyScanner::bytes_of(int32_t token) const {
  return token < tokenizer_.vocab_size() ? tokenizer_.token_bytes(token) : std::string_view();
}

void ReplyScanner::push_mark(int32_t token, Steps& steps) {
  const std::string_view bytes = bytes_of(token);
  if (calls_ && token == calls_->open && call_ && call_->is_empty()) return steps.push_back({Kind::kBody, bytes});
  end_call(steps);
  is_line_start_ = true;
  if (calls_ && token == calls_->open) {
    call_.emplace(*calls_, true);
    steps.push_back({Kind::kCallOpener, bytes});
  } else if (calls_ && token == calls_->close) {
    steps.push_back({Kind::kCallCloser, bytes});
  } else if (token == marks_.value().open && part_ == Part::kUndecided) {
    part_ = Part::kReasoning;
    steps.push_back({Kind::kBeginReasoning});
  } else if (token == marks_.value().close && is_reasoning()) {
    part_ = Part::kAnswer;
    steps.push_back({Kind::kEndReasoning});
  } else if (!tokenizer_.is_special(token)) {
    const Kind mark = token == marks_.value().open ? Kind::kReasoningOpener : Kind::kReasoningCloser;
    steps.push_back({is_reasoning() ? Kind::kText : mark, bytes});
  }
}

void ReplyScanner::push_text(std::string_view bytes, Steps& steps) {
  for (const char& byte : bytes) {
    if (calls_ && !call_ && is_line_start_ && (byte == '<' || byte == '{')) {
      call_.emplace(*calls_, false);
      steps.push_back({Kind::kBareCall});
    }
    is_line_start_ = byte == '\n';
    add_byte(call_ ? Kind::kBody : Kind::kText, &byte, steps);
    if (!call_) continue;
    call_->push(byte);
    is_line_start_ |= call_->state() == State::kEnded;
    if (call_->state() == State::kNoCall || call_->state() == State::kEnded) end_call(steps);
  }
}

void ReplyScanner::end_call(Steps& steps) {
  if (!call_) return;
  const bool has_body = call_->state() == State::kBody || call_->state() == State::kEnded;
  steps.push_back({has_body ? Kind::kEndCall : Kind::kNoCall});
  call_.reset();
}

}  // namespace tf::host
