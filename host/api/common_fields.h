// The fields that every dialect has. All of these throw InputError naming the field; ranges that depend on the model
// are checked later.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "host/api/fields.h"
#include "host/generation/request/request.h"

namespace tf::host {

// A field that would change the reply and is not implemented, with the value, if any, at which it changes nothing.
struct Unsupported {
  std::string_view key;
  std::string_view neutral = {};
};

void refuse_unsupported(const Field& body, std::span<const Unsupported> rules);

// Sampling, penalties, the bias, and the extensions that clients of other local servers send.
GenerationRequest read_common(const Field& body);
// The last of `keys` that is there wins, and -1 sets no limit. A limit that only goes by another name is refused.
void read_max_tokens(const Field& body, std::initializer_list<std::string_view> keys, GenerationRequest& request,
                     int64_t least = 1);
void read_stop(const Field& stop, GenerationRequest& request);
// As `response_format`, or the same without its inner object.
void read_format(const Field& format, GenerationRequest& request);

// `chat_template_kwargs`, `enable_thinking` and `add_generation_prompt`.
Conversation read_template_fields(const Field& body);
// Anthropic's, which other providers take in a chat too.
void read_thinking(const Field& thinking, Conversation& chat, Steering& steering);
// OpenAI's, of which any but "none" turns thinking on.
void read_effort(const Field& effort, Conversation& chat);

}  // namespace tf::host
