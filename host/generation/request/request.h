#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/models/vision/media.h"
#include "core/serving/request.h"
#include "host/generation/request/defaults.h"

namespace tf::host {

// A PDF or a file of text, as a request gives it.
struct File {
  std::string url;   // a data URL, or one to fetch
  std::string name;  // for errors, as core::Media's
};

// In the shape that chat templates take: every message has a standard `role`, and a tool call's `arguments` are an
// object. `content` is a string, except in a user's or a tool's message that has media: there it is an array of
// {"type": "text", "text": ...}, {"type": "image"} and {"type": "video"}.
struct Conversation {
  boost::json::array messages;
  std::vector<core::Media> media;  // one for each such part, in their order
  // One for each {"type": "file"}, which with_readable_attachments turns into text before a template sees it.
  std::vector<File> files;
  std::optional<size_t> fresh_message;  // the one that the user has just sent
  boost::json::array tools;             // each {"type": "function", "function": {"name": ..., ...}}
  boost::json::object template_kwargs;
  bool add_generation_prompt = true;
  std::string prefill;             // the start of the answer, which the reply goes on from
  bool thinks_unasked = true;      // false: only if the request or the command line says so
  bool returns_reasoning = false;  // the client is known to send a reply's reasoning back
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
  return chat != nullptr && (!chat->media.empty() || !chat->files.empty());
}

struct ToolChoice {
  bool is_none = false;
  std::vector<std::string> required;  // unless empty, the answer starts with a call to one of these
  bool only_one = false;              // the reply ends with its first call
  std::set<std::string> strict;       // the tools whose arguments are held to their schemas
};

// How tool calls bear on the tokens that may be drawn.
struct CallSteering {
  // The token that begins a call, such as "<tool_call>"; empty if no tool is offered. An answer
  // that begins with it is free of the schema.
  std::string opener;
  bool forbidden = false;  // the opener is never drawn
  // Unless empty, the answer starts with one of these texts, in which added tokens are recognised, and is then free.
  std::vector<std::string> forced_starts;
};

// Generator::prepare checks all of it.
struct Steering {
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> repetition_penalty;
  std::shared_ptr<const std::vector<core::LogitBias>> logit_bias;
  std::optional<uint32_t> logprobs;  // asks for Delta::logprobs, with this many alternatives each
  bool prompt_logprobs = false;      // asks for Delta::prompt_logprobs, with as many; max_tokens may then be 0
  std::optional<boost::json::value> json_schema;  // for the answer; {"type": "object"} is JSON mode
  std::optional<uint32_t> thinking_budget;        // after this many tokens the reasoning is closed
  CallSteering calls;
  std::optional<std::string> regex;  // in place of a schema: the answer matches it
  std::vector<std::string> choices;  // likewise, unless empty: the answer is one of these
  std::vector<int32_t> stop_tokens;  // sorted; each ends the reply, as an end-of-sequence token does
  uint32_t min_tokens = 0;           // the reply does not end before it has this many

  bool has_format() const { return json_schema || regex || !choices.empty(); }
};

// What every dialect's request becomes.
struct GenerationRequest {
  Prompt prompt;
  SamplingOverrides sampling;
  Steering steering;
  ToolChoice tool_choice;
  std::optional<uint64_t> seed;
  std::optional<uint32_t> max_tokens;
  // A limit past the context's end is cut to it, but is an overflow if that leaves less than this.
  uint32_t least_room = 1024;
  std::vector<std::string> stop;  // none empty
  bool ignore_eos = false;
  bool draft = true;
  std::string cache_scope;  // as core::LaneRequest's, and for the rows of its media too
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
};

}  // namespace tf::host
