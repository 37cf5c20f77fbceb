#include "host/api/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text/utf8.h"
#include "host/api/json_text.h"
#include "host/api/reply_writer.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// A model's head may have more rows than its tokenizer has tokens.
std::string_view bytes_of(const core::Tokenizer& tokenizer, int32_t token) {
  return token < tokenizer.vocab_size() ? tokenizer.token_bytes(token) : std::string_view();
}

// Part of a character is spelled "bytes:\xe2\x80".
std::string spelling(std::string_view bytes) {
  std::string text;
  core::append_repaired_utf8(bytes, text);
  if (text == bytes) return text;
  text = "bytes:";
  for (const char byte : bytes) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return text;
}

json::object entry_of(const core::Tokenizer& tokenizer, const core::Logprob& one) {
  const std::string_view bytes = bytes_of(tokenizer, one.token);
  json::array values;
  for (const char byte : bytes) values.emplace_back(static_cast<unsigned char>(byte));
  return {{"token", spelling(bytes)}, {"logprob", widen(one.logprob)}, {"bytes", std::move(values)}};
}

}  // namespace

void ContentLogprobs::add(const core::Tokenizer& tokenizer, const Delta& delta, json::array& entries) {
  undecided_.insert(undecided_.end(), delta.logprobs.begin(), delta.logprobs.end());
  for (const ContentToken& token : delta.content_tokens) {
    Waiting& waiting = waiting_.emplace_back(Waiting{std::nullopt, token.bytes});
    for (; decided_ <= token.index && !undecided_.empty(); ++decided_, undecided_.pop_front()) {
      waiting.logprobs = std::move(undecided_.front());
    }
  }
  unclaimed_bytes_ += std::ssize(delta.content);
  for (; unclaimed_bytes_ > 0 && !waiting_.empty(); waiting_.pop_front()) {
    const Waiting& next = waiting_.front();
    unclaimed_bytes_ -= static_cast<ptrdiff_t>(next.bytes);
    if (!next.logprobs) continue;
    json::object entry = entry_of(tokenizer, next.logprobs->chosen);
    json::array& top = entry["top_logprobs"].emplace_array();
    for (const core::Logprob& other : next.logprobs->top) top.emplace_back(entry_of(tokenizer, other));
    entries.emplace_back(prewritten(std::move(entry)));
  }
  if (!delta.calls.empty()) waiting_.clear();  // the white space before it
  if (!delta.calls.empty() || unclaimed_bytes_ > 0) unclaimed_bytes_ = 0;
}

void TextLogprobs::add(const core::Tokenizer& tokenizer, int32_t token, const core::Logprobs* logprobs, bool is_shown) {
  const std::string_view bytes = bytes_of(tokenizer, token);
  tokens_.emplace_back(spelling(bytes));
  offsets_.emplace_back(characters_);
  if (is_shown) characters_ += bytes.size() - std::ranges::count_if(bytes, core::is_continuation_byte);
  json::value& chosen = chosen_.emplace_back(nullptr);
  json::value& top = tops_.emplace_back(nullptr);
  if (logprobs == nullptr) return;
  chosen = widen(logprobs->chosen.logprob);
  json::object& others = top.emplace_object();
  for (const core::Logprob& other : logprobs->top) {
    others.emplace(spelling(bytes_of(tokenizer, other.token)), widen(other.logprob));
  }
  others.emplace(spelling(bytes), chosen);
  top = prewritten(top);
}

json::object TextLogprobs::take() {
  return {{"tokens", std::exchange(tokens_, json::array())},
          {"token_logprobs", std::exchange(chosen_, json::array())},
          {"top_logprobs", std::exchange(tops_, json::array())},
          {"text_offset", std::exchange(offsets_, json::array())}};
}

}  // namespace tf::host
