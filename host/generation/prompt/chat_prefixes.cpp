#include "host/generation/prompt/chat_prefixes.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/util/error.h"
#include "host/generation/prompt/marked_parts.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr std::string_view kAnyText = "\x01(any text)";

bool has_role(const json::value& message, std::string_view role) { return message.at("role").as_string() == role; }

json::array as_past_calls(const std::vector<ToolCall>& calls) {
  json::array past;
  for (const ToolCall& call : calls) {
    json::object function{{"name", call.name}, {"arguments", parse_arguments(call)}};
    past.emplace_back(json::object{{"type", "function"}, {"function", std::move(function)}});
  }
  return past;
}

}  // namespace

// Control tokens are searched for, as normalizing may have changed the length of the text between them.
ChatPrefixes::ChatPrefixes(core::ChatTemplate chat_template, core::Tokenizer tokenizer, Conversation conversation,
                           core::MarkedText text, std::span<const int32_t> tokens,
                           std::shared_ptr<const Markers> markers, int32_t row_token)
    : template_(std::move(chat_template)),
      tokenizer_(std::move(tokenizer)),
      conversation_(std::move(conversation)),
      markers_(std::move(markers)) {
  seams_.emplace_back();
  for (uint32_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] == row_token || !tokenizer_.is_control(tokens[i])) continue;
    const std::string_view spelling = tokenizer_.token_bytes(tokens[i]);
    size_t at = text.text.find(spelling, seams_.back().bytes);
    while (at != std::string::npos && is_users(text, at, at + spelling.size())) at = text.text.find(spelling, at + 1);
    if (at == std::string::npos) break;
    seams_.push_back({at + spelling.size(), i + 1});
  }
  text_ = std::move(text.text);
}

core::SharedPrefixes ChatPrefixes::shared() const {
  const json::array& messages = conversation_.messages;
  size_t system_messages = 0;
  while (system_messages < messages.size() && has_role(messages[system_messages], "system")) ++system_messages;
  size_t last_question = system_messages;
  for (size_t i = system_messages; i < messages.size(); ++i) {
    if (has_role(messages[i], "user")) last_question = i;
  }
  core::SharedPrefixes shared;
  shared.next_turn = shared_with(messages.size(), {{"role", "assistant"}, {"content", kAnyText}});
  shared.system = shared_with(system_messages, {});
  shared.edit = last_question == system_messages ? shared.system : shared_with(last_question, {});
  return shared;
}

std::vector<int32_t> ChatPrefixes::next_prompt(std::span<const int32_t> tokens, const Reply& reply) const {
  json::object answer{{"role", "assistant"}, {"content", conversation_.prefill + reply.content}};
  if (!reply.calls.empty()) answer["tool_calls"] = as_past_calls(reply.calls);
  // A client that has sent reasoning back will do so again.
  const auto has_reasoning = [](const json::value& message) {
    return message.as_object().contains("reasoning_content");
  };
  if (conversation_.returns_reasoning || std::ranges::any_of(conversation_.messages, has_reasoning)) {
    answer["reasoning_content"] = reply.reasoning;
  }

  const auto [text, gaps] = render(conversation_.messages.size(), answer);
  const Seam seam = last_shared_seam(text.text);
  const size_t question = text.text.rfind(kAnyText);
  if (question == std::string::npos || question < seam.bytes) return {};
  // Rows that have moved are left to the request that brings them.
  const auto gap = std::ranges::lower_bound(gaps, seam.bytes, {}, &Gap::offset);
  const size_t end = gap == gaps.end() ? question : std::min(question, gap->offset);
  const core::Framing framing = seam.tokens == 0 ? core::Framing::kNone : core::Framing::kAfterToken;
  std::vector<int32_t> rest = tokenizer_.encode(slice(text, seam.bytes, end), framing);
  while (!rest.empty() && !tokenizer_.is_control(rest.back())) rest.pop_back();
  rest.insert(rest.begin(), tokens.begin(), tokens.begin() + seam.tokens);
  return rest;
}

ExpandedText ChatPrefixes::render(size_t kept, const json::object& answer) const {
  json::array messages(conversation_.messages.begin(), conversation_.messages.begin() + kept);
  if (!answer.empty()) messages.emplace_back(answer);
  messages.emplace_back(json::object{{"role", answer.contains("tool_calls") ? "tool" : "user"}, {"content", kAnyText}});
  core::MarkedText text = template_.render(messages, conversation_.tools, conversation_.template_kwargs, true);
  return markers_ ? markers_->expand(text) : ExpandedText{std::move(text), {}};
}

uint32_t ChatPrefixes::shared_with(size_t kept, const json::object& answer) const {
  try {
    return last_shared_seam(render(kept, answer).text.text).tokens;
  } catch (const core::InputError&) {
    return 0;  // the template refuses that conversation, so no such prompt will come
  }
}

ChatPrefixes::Seam ChatPrefixes::last_shared_seam(const std::string& other) const {
  const auto shared = static_cast<size_t>(std::ranges::mismatch(text_, other).in1 - text_.begin());
  return *std::prev(std::ranges::upper_bound(seams_, shared, {}, &Seam::bytes));
}

}  // namespace tf::host
