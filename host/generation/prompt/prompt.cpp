#include "host/generation/prompt/prompt.h"

#include <string>
#include <utility>

#include "core/text/chat/chat_template.h"
#include "core/text/tokenizer.h"
#include "core/util/error.h"
#include "host/generation/prompt/chat_prefixes.h"
#include "host/generation/prompt/marked_parts.h"
#include "host/generation/prompt/template_fit.h"
#include "host/generation/reply/prose.h"
#include "host/generation/request/overflow.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

// As much as a chat template may write.
constexpr size_t kMaxRawBytes = size_t{64} << 20;

}  // namespace

void lift_inline_reasoning(boost::json::array& messages, std::string_view open, std::string_view close) {
  if (close.empty()) return;
  for (boost::json::value& entry : messages) {
    boost::json::object& message = entry.as_object();
    if (message.at("role") != "assistant" || message.contains("reasoning_content")) continue;
    const std::string content(message.at("content").as_string());
    const std::optional<InlineReasoning> parts = split_inline_reasoning(content, open, close);
    if (!parts) continue;
    message["reasoning_content"] = parts->reasoning;
    message["content"] = parts->answer;
  }
}

void apply_defaults(const core::LanguageModel& model, const Defaults& defaults, Prompt& prompt) {
  auto* chat = std::get_if<Conversation>(&prompt);
  if (chat == nullptr) return;
  const core::PlanReport report = model.plan().report;
  lift_inline_reasoning(chat->messages, report.property(TF_PROPERTY_REASONING_OPEN),
                        report.property(TF_PROPERTY_REASONING_CLOSE));
  fit_messages(model.chat_template(), chat->messages, chat->tools);
  boost::json::object& kwargs = chat->template_kwargs;
  if (!chat->prefill.empty()) kwargs["enable_thinking"] = false;
  if (!defaults.reasoning_effort.empty()) add_effort(defaults.reasoning_effort, kwargs);
  if (defaults.thinking) kwargs.emplace("enable_thinking", *defaults.thinking);
  if (!chat->thinks_unasked) kwargs.emplace("enable_thinking", false);
  fit_effort(model.chat_template(), kwargs);
}

core::MarkedText render_conversation(const core::ChatTemplate& chat_template, const Conversation& chat) {
  core::MarkedText text =
      chat_template.render(chat.messages, chat.tools, chat.template_kwargs, chat.add_generation_prompt);
  append_slice(text, {chat.prefill, {{0, chat.prefill.size()}}}, 0, chat.prefill.size());
  return text;
}

EncodedPrompt encode_prompt(const core::LanguageModel& model, Prompt prompt, const core::TokenWatch& watch) {
  if (auto* tokens = std::get_if<std::vector<int32_t>>(&prompt)) return {std::move(*tokens)};
  if (const auto* raw = std::get_if<RawText>(&prompt)) {
    if (raw->text.size() > kMaxRawBytes) throw core::InputError("the prompt is larger than 64 MiB", kOverflowCode);
    const core::Framing framing = raw->add_special_tokens ? core::Framing::kPostProcessor : core::Framing::kNone;
    return {model.tokenizer().encode(raw->text, framing, watch)};
  }
  auto& chat = std::get<Conversation>(prompt);
  core::MarkedText text = render_conversation(model.chat_template(), chat);
  EncodedPrompt encoded{model.tokenizer().encode(text, core::Framing::kNone, watch)};
  encoded.chat = std::make_shared<const ChatPrefixes>(model.chat_template(), model.tokenizer(), std::move(chat),
                                                      std::move(text), encoded.tokens);
  return encoded;
}

}  // namespace tf::host
