#include "host/generation/guides/guides.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text/grammar/json_guide.h"
#include "core/text/grammar/schema.h"
#include "core/text/grammar/text_guide.h"
#include "core/util/ascii.h"
#include "core/util/error.h"
#include "host/generation/guides/length_guide.h"
#include "host/generation/guides/reply_guide.h"
#include "host/generation/guides/strict_guide.h"

namespace tf::host {
namespace {

// A tokenizer may know more tokens than the model's head has rows.
std::vector<int32_t> drawable(std::vector<int32_t> tokens, uint32_t vocab_size) {
  std::erase_if(tokens, [&](int32_t token) { return static_cast<uint32_t>(token) >= vocab_size; });
  return tokens;
}

std::vector<std::string> text_tokens(const core::LanguageModel& model, uint32_t vocab_size) {
  const core::Tokenizer& tokenizer = model.tokenizer();
  std::vector<std::string> tokens(vocab_size);
  for (int32_t id = 0; id < std::min<int64_t>(vocab_size, tokenizer.vocab_size()); ++id) {
    if (!tokenizer.is_control(id) && !tokenizer.is_special(id)) tokens[id] = tokenizer.token_bytes(id);
  }
  for (const int32_t id : drawable(model.eos_tokens(), vocab_size)) tokens[id].clear();
  return tokens;
}

}  // namespace

Guides::Guides(const core::LanguageModel& model)
    : model_(model), vocabulary_(std::async(std::launch::async, [&model, size = model.plan().needs.vocab_size] {
        return std::make_shared<const core::grammar::Vocabulary>(text_tokens(model, size));
      })) {}

std::shared_ptr<const core::Guide> Guides::for_format(const Steering& steering) const {
  namespace grammar = core::grammar;
  if (!steering.has_format()) return nullptr;
  std::vector<int32_t> eos_tokens = drawable(model_.eos_tokens(), model_.plan().needs.vocab_size);
  if (eos_tokens.empty()) throw core::InputError("structured output needs a model with an end-of-sequence token");
  if (steering.json_schema) {
    grammar::Grammar schema = grammar::compile_schema(*steering.json_schema);
    return grammar::json_guide(std::move(schema), vocabulary_.get(), std::move(eos_tokens));
  }
  grammar::Text text = core::naming(
      steering.regex ? "the answer's regex cannot be enforced" : "the answer's choices cannot be enforced", [&] {
        return steering.regex ? grammar::compile_regex(*steering.regex) : grammar::compile_choices(steering.choices);
      });
  return grammar::text_guide(std::move(text), vocabulary_.get(), std::move(eos_tokens));
}

std::shared_ptr<const core::Guide> Guides::with_min_tokens(const Steering& steering,
                                                           std::shared_ptr<const core::Guide> guide) const {
  if (steering.min_tokens == 0 && steering.stop_tokens.empty()) return guide;
  const uint32_t vocab_size = model_.plan().needs.vocab_size;
  std::vector<int32_t> end_tokens = drawable(model_.eos_tokens(), vocab_size);
  for (const int32_t token : steering.stop_tokens) {
    if (static_cast<uint32_t>(token) >= vocab_size) {
      throw core::InputError(
          fmt::format("token id {} in stop_token_ids is out of range: ids run from 0 to {}", token, vocab_size - 1));
    }
    end_tokens.push_back(token);
  }
  return steering.min_tokens == 0 ? guide : length_guide(steering.min_tokens, end_tokens, vocab_size, std::move(guide));
}

std::shared_ptr<const core::Guide> Guides::with_strict_calls(const CallSyntax& calls,
                                                             std::optional<ReasoningMarks> marks,
                                                             std::span<const int32_t> prompt,
                                                             std::shared_ptr<const core::Guide> guide) const {
  if (drawable({calls.open, calls.close}, model_.plan().needs.vocab_size).size() < 2) {
    throw core::InputError("a strict tool needs a model that can write the marks of a call");
  }
  return strict_guide(calls, {model_.tokenizer(), marks, prompt, calls}, vocabulary_.get(), std::move(guide));
}

std::shared_ptr<const core::Guide> Guides::for_reply(const Steering& steering,
                                                     std::shared_ptr<const core::Guide> format,
                                                     std::optional<ReasoningMarks> marks,
                                                     std::span<const int32_t> prompt) const {
  const CallSteering& calls = steering.calls;
  if (!format && !steering.thinking_budget && !calls.forbidden && calls.forced_starts.empty()) return nullptr;
  const core::Tokenizer& tokenizer = model_.tokenizer();
  ReplyRules rules;
  rules.vocab_size = model_.plan().needs.vocab_size;
  const auto has_row = [&](int32_t token) { return static_cast<uint32_t>(token) < rules.vocab_size; };
  const auto find = [&](std::string_view text) {
    const std::optional<int32_t> token = text.empty() ? std::nullopt : tokenizer.find_token(text);
    return token && has_row(*token) ? token : std::nullopt;
  };
  rules.eos_tokens = drawable(model_.eos_tokens(), rules.vocab_size);
  for (const char* text : {"\n", "\n\n"}) {
    if (const std::optional<int32_t> token = find(text)) rules.newlines.push_back(*token);
  }
  rules.bytes_of = [tokenizer](int32_t token) {
    return token < tokenizer.vocab_size() ? tokenizer.token_bytes(token) : std::string_view();
  };
  if (marks && has_row(marks->open) && has_row(marks->close)) rules.marks = marks;
  const auto last = std::find_if(prompt.rbegin(), prompt.rend(), [&](int32_t token) {
    return token >= tokenizer.vocab_size() || !core::trim_ascii(tokenizer.token_bytes(token)).empty();
  });
  if (last != prompt.rend()) rules.prompt_end = *last;
  rules.thinking_budget = steering.thinking_budget;
  rules.call_opener = find(calls.opener);
  rules.forbids_calls = calls.forbidden;
  for (const std::string& start : calls.forced_starts) {
    const std::vector<int32_t>& tokens = rules.forced_starts.emplace_back(tokenizer.encode(start));
    if (tokens.empty() || !std::ranges::all_of(tokens, has_row)) {
      throw core::InputError("the model has no tokens for the call that tool_choice asks for");
    }
  }
  rules.format = std::move(format);
  return reply_guide(std::move(rules));
}

}  // namespace tf::host
