#pragma once

#include "host/api/fields.h"
#include "host/generation/request.h"

namespace tf::host {

// How the caller wants the reply written.
struct OpenAiStyle {
  bool is_chat = false;
  bool stream = false;
  bool include_usage = false;
  bool return_token_ids = false;
};

struct OpenAiCall {
  Request request;
  OpenAiStyle style;
};

// These throw InputError naming the field. Ranges that depend on the model are checked later.
OpenAiCall read_chat_completion(const Field& body);
OpenAiCall read_completion(const Field& body);
// vLLM's /tokenize: `prompt` or `messages`.
Prompt read_tokenize(const Field& body);

}  // namespace tf::host
