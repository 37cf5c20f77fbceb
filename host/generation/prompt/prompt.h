#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/models/language/language_model.h"
#include "core/text/marked_text.h"
#include "core/text/tokenizer.h"
#include "host/generation/request/request.h"

namespace tf::host {

class ChatPrefixes;

struct EncodedPrompt {
  std::vector<int32_t> tokens;
  std::shared_ptr<const ChatPrefixes> chat = nullptr;  // for a conversation
  core::RowRuns rows = {};
};

// Readies a conversation for the model's chat template. Other prompts stay as they are.
void apply_defaults(const core::LanguageModel& model, const Defaults& defaults, Prompt& prompt);

// The chat template's text for it, and its prefill.
core::MarkedText render_conversation(const core::ChatTemplate& chat_template, const Conversation& chat);

// Applies the chat template, if the prompt is a conversation, and the tokenizer. One with media is for MediaPrompt.
// Throws InputError.
EncodedPrompt encode_prompt(const core::LanguageModel& model, Prompt prompt, const core::TokenWatch& watch = {});

// Moves reasoning that a client sent back inside an assistant's content to `reasoning_content`. The template then
// writes the marks itself, as control tokens, which a message's text can never become.
void lift_inline_reasoning(boost::json::array& messages, std::string_view open, std::string_view close);

}  // namespace tf::host
