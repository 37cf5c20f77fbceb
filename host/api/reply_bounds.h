// What one request may make the server hold, over all its choices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "host/generation/generator.h"

namespace tf::host {

struct ReplyShape {
  uint32_t choices = 1;         // for each prompt
  bool has_own_limit = false;   // the request gave its max_tokens
  bool keeps_logprobs = false;  // see ReplyWriter
};

// Lowers a default max_tokens to what the bounds leave. Throws InputError if the request asks for more.
void bound_replies(std::span<PreparedRequest> prompts, const ReplyShape& shape, uint32_t context);

// About the memory that these take until the reply is sent.
size_t held_bytes(std::span<const PreparedRequest> prompts, const ReplyShape& shape);
size_t held_bytes(const Delta& delta, const ReplyShape& shape);

}  // namespace tf::host
