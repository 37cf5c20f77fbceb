#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/vision/media.h"
#include "host/generation/defaults.h"

namespace tf::host {

// In the shape that chat templates take: every message has a standard `role`, and a tool call's `arguments` are an
// object. `content` is a string, except in a user's or a tool's message that has media: there it is an array of
// {"type": "text", "text": ...}, {"type": "image"} and {"type": "video"}.
struct Conversation {
  boost::json::array messages;
  std::vector<core::Media> media;  // one for each such part, in their order
  boost::json::array tools;
  boost::json::object template_kwargs;
  bool add_generation_prompt = true;
};

// The caller's own formatting, so added tokens in it are recognised.
struct RawText {
  std::string text;
  bool add_special_tokens = true;
};

using Prompt = std::variant<Conversation, RawText, std::vector<int32_t>>;

// Such a prompt may take long to prepare.
inline bool has_media(const Prompt& prompt) {
  const auto* chat = std::get_if<Conversation>(&prompt);
  return chat != nullptr && !chat->media.empty();
}

// What every dialect's request becomes.
struct Request {
  Prompt prompt;
  SamplingWish sampling;
  std::optional<uint64_t> seed;
  std::optional<uint32_t> max_tokens;
  std::vector<std::string> stop;  // none empty
  bool ignore_eos = false;
  bool draft = true;
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
};

}  // namespace tf::host
