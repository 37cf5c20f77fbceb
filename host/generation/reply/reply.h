#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/serving/request.h"
#include "host/generation/tools/tool_call.h"

namespace tf::host {

// How much a token adds to the content, now or once that is no longer held back. One may do so more than once.
struct ContentToken {
  uint32_t index;  // in the reply
  size_t bytes;
};

// A stretch of a reply. Its texts are valid UTF-8, and may lag behind its tokens.
struct Delta {
  std::string reasoning;
  std::string content;
  std::vector<int32_t> tokens;
  std::vector<ToolCall> calls = {};               // after the texts
  std::vector<ContentToken> content_tokens = {};  // of this delta or earlier ones, in order
  std::vector<core::Logprobs> logprobs = {};      // if asked for, one for each of the tokens
  // If asked for, in the first delta: one for each token of the prompt but its first.
  std::vector<core::Logprobs> prompt_logprobs = {};
};

// A finished reply: the texts and calls of its deltas joined, and how it went.
struct Reply {
  std::string reasoning;
  std::string content;
  uint32_t reasoning_tokens = 0;  // the marks included
  core::Finish finish;
  std::vector<ToolCall> calls = {};
  std::string stop_string = {};  // the one that ended it, if any
};

}  // namespace tf::host
