#include "host/generation/tools/call_scanner.h"

#include <algorithm>
#include <utility>

#include "host/generation/tools/blanks.h"

namespace tf::host {
namespace {

using Kind = Tag::Kind;

constexpr std::string_view kJsonLead = R"({"name":")";  // without its white space

}  // namespace

CallScanner::CallScanner(const CallSyntax& syntax, bool has_opener)
    : tools_(syntax.tools.get()), dialect_(syntax.dialect.get()), has_opener_(has_opener) {
  if (has_opener && syntax.strict) position_.emplace(*syntax.strict);
}

void CallScanner::push(char byte) {
  if (position_ && (!position_->push(static_cast<uint8_t>(byte)) || position_->is_free())) position_.reset();
  if (state_ == State::kLead) {
    push_to_lead(byte);
  } else if (is_json_) {
    push_to_json(byte);
  } else {
    take(tags_.push(byte));
  }
  if (!position_) return;
  // The masks alone say where a strict call ends.
  if (state_ != State::kLead) state_ = State::kBody;
  recent_.erase(0, recent_.size() < std::max(dialect_->open.size(), dialect_->close.size()) ? 0 : 1) += byte;
  if (recent_.ends_with(dialect_->open)) ++quoted_openers_;
  if (recent_.ends_with(dialect_->close) && quoted_openers_ > 0) --quoted_openers_;
}

bool CallScanner::quotes(std::string_view mark) const {
  if (position_) {
    if (mark == dialect_->close ? position_->may_end() || quoted_openers_ == 0 : mark != dialect_->open) return false;
    CallPosition tried = *position_;
    return std::ranges::all_of(mark, [&](char byte) { return tried.push(static_cast<uint8_t>(byte)); });
  }
  if (state_ != State::kBody) return false;
  if (is_json_) return quote_ != 0;
  CallScanner finished = *this;
  finished.take(finished.tags_.finish());
  return finished.tags_.has_parameter() && (!finished.tags_.is_after_tag() || finished.after_ == After::kOther);
}

void CallScanner::push_to_lead(char byte) {
  if (++lead_bytes_ > kMostTagBytes) {
    state_ = State::kNoCall;
    return;
  }
  if (lead_.empty() && is_blank(byte)) return;
  if (lead_.empty() ? byte == '{' : lead_[0] == '{') return push_to_json_lead(byte);
  lead_ += byte;
  if (byte != '>' && byte != '\n') {
    // A tag that has lost its first bracket is known by its word.
    if (lead_[0] != '<' && lead_[0] != 'f') state_ = State::kNoCall;
    return;
  }
  const Tag tag = read_tag(lead_).value_or(Tag());
  if (tag.opens(Kind::kFunction) && (has_opener_ || tools_->find(tag.name) != nullptr)) return begin_body();
  if (tag.kind != Kind::kCall || tag.is_end) state_ = State::kNoCall;
  lead_.clear();  // a misspelled opener
}

// Without the opener, only the name of a tool tells a call from an answer in JSON.
void CallScanner::push_to_json_lead(char byte) {
  if (!is_blank(byte) || lead_.size() >= kJsonLead.size()) lead_ += byte;
  if (has_opener_) return begin_body();
  if (lead_.size() <= kJsonLead.size()) {
    if (!kJsonLead.starts_with(lead_)) state_ = State::kNoCall;
  } else if (byte == '"') {
    state_ = State::kNoCall;
    if (tools_->find(lead_.substr(kJsonLead.size(), lead_.size() - kJsonLead.size() - 1)) != nullptr) begin_body();
  }
}

void CallScanner::begin_body() {
  state_ = State::kBody;
  is_json_ = lead_[0] == '{';
  for (const char byte : std::exchange(lead_, {})) is_json_ ? push_to_json(byte) : take(tags_.push(byte));
}

void CallScanner::push_to_json(char byte) {
  if (quote_ != 0) {
    if (byte == quote_ && !is_escaped_) quote_ = 0;
    is_escaped_ = byte == '\\' && !is_escaped_;
  } else if (byte == '"' || byte == '\'') {
    quote_ = byte;
  } else if (byte == '{') {
    ++depth_;
  } else if (byte == '}' && --depth_ == 0) {
    state_ = State::kEnded;
  }
}

// An end tag that is doubtful ends the call only if a mark follows it.
void CallScanner::take(const std::optional<Tag>& tag) {
  if (!tag) return;
  const bool follows_value = tag->follows_tag && after_ == After::kValueEnd;
  if (tag->ends(Kind::kFunction) && (follows_value || !tags_.has_parameter())) state_ = State::kEnded;
  const bool may_end =
      tag->may_end(Kind::kFunction) || (tag->is_end && (follows_value || tag->kind == Kind::kParameter));
  after_ = tag->ends(Kind::kParameter) ? After::kValueEnd : may_end ? After::kLooseEnd : After::kOther;
}

}  // namespace tf::host
