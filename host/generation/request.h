#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "host/generation/defaults.h"

namespace tf::host {

// In the shape that chat templates take: every message has a standard `role` and a string `content`, and a tool
// call's `arguments` are an object.
struct Conversation {
  boost::json::array messages;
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
