#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/serving/request.h"
#include "core/text/chat/chat_template.h"
#include "core/text/tokenizer.h"
#include "host/generation/prompt/markers.h"
#include "host/generation/reply/reply.h"
#include "host/generation/request/request.h"

namespace tf::host {

// Predicts which of a chat prompt's tokens later prompts will share, by rendering those conversations and comparing
// texts. The tokenizer starts afresh after a control token, so equal text up to one means equal tokens, and the prompt
// need not be tokenized again.
class ChatPrefixes {
 public:
  // `text` is what the template made of the conversation, and `tokens` what the tokenizer made of that. With
  // media, `markers` have expanded the text, and the tokens have a `row_token` for each row.
  ChatPrefixes(core::ChatTemplate chat_template, core::Tokenizer tokenizer, Conversation conversation,
               core::MarkedText text, std::span<const int32_t> tokens, std::shared_ptr<const Markers> markers = nullptr,
               int32_t row_token = -1);

  core::SharedPrefixes shared() const;
  // What the turn after this answer will start with, whatever the user or a tool says. `tokens` start with the
  // prompt's. Throws InputError if the template refuses that conversation.
  std::vector<int32_t> next_prompt(std::span<const int32_t> tokens, const Reply& reply) const;

 private:
  // The end of a control token.
  struct Seam {
    size_t bytes = 0;
    uint32_t tokens = 0;
  };

  // The first `kept` messages, then `answer` unless it is empty, then a question or a tool's result that stands for
  // any.
  ExpandedText render(size_t kept, const boost::json::object& answer) const;
  uint32_t shared_with(size_t kept, const boost::json::object& answer) const;
  Seam last_shared_seam(const std::string& other) const;

  core::ChatTemplate template_;
  core::Tokenizer tokenizer_;
  Conversation conversation_;
  std::shared_ptr<const Markers> markers_;
  std::string text_;
  std::vector<Seam> seams_;
};

}  // namespace tf::host
