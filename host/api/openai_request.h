#pragma once

#include "host/api/fields.h"
#include "host/api/reply_writer.h"

namespace tf::host {

// These throw InputError naming the field. Ranges that depend on the model are checked later.
ApiCall read_chat_completion(const Field& body);
ApiCall read_completion(const Field& body);
// vLLM's /tokenize: `prompt` or `messages`.
Prompt read_tokenize(const Field& body);

}  // namespace tf::host
