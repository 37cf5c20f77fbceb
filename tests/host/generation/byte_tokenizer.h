#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <string>

#include "core/text/tokenizer.h"
#include "core/text/utf8.h"
#include "host/generation/reply/reply_parser.h"

namespace tf::host {

inline constexpr ReasoningMarks kMarks = {.open = 256, .close = 257};
inline constexpr int32_t kCallOpen = 258;
inline constexpr int32_t kCallClose = 260;

// Byte b is token b, and there are no merges.
inline core::Tokenizer byte_tokenizer(const std::string& open = "<tool_call>",
                                      const std::string& close = "</tool_call>") {
  boost::json::object vocab;
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    std::string symbol;
    core::append_character(visible ? byte : spare++, symbol);
    vocab[symbol] = static_cast<int>(byte);
  }
  return core::Tokenizer(R"({
    "added_tokens": [{"id": 256, "content": "<think>", "special": false},
                     {"id": 257, "content": "</think>", "special": false},
                     {"id": 258, "content": ")" +
                         open + R"(", "special": false},
                     {"id": 259, "content": "<|pad|>", "special": true},
                     {"id": 260, "content": ")" +
                         close + R"(", "special": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [], "vocab": )" +
                         boost::json::serialize(vocab) + "}}");
}

// The deltas joined, each of which must be valid UTF-8.
inline Reply read_reply(ReplyParser parser, const std::vector<int32_t>& tokens, bool is_cut = false) {
  Reply reply;
  const auto add = [&reply](const Delta& delta) {
    core::require_utf8(delta.reasoning);
    core::require_utf8(delta.content);
    reply.reasoning += delta.reasoning;
    reply.content += delta.content;
    reply.calls.insert(reply.calls.end(), delta.calls.begin(), delta.calls.end());
    reply.finish.tokens.insert(reply.finish.tokens.end(), delta.tokens.begin(), delta.tokens.end());
  };
  for (size_t i = 0; i < tokens.size() && !parser.stopped(); ++i) add(parser.push(tokens[i]));
  for (const Delta& delta : parser.flush(is_cut)) add(delta);
  reply.reasoning_tokens = parser.reasoning_tokens();
  return reply;
}

}  // namespace tf::host
