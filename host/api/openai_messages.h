#pragma once

#include "host/api/fields.h"
#include "host/generation/request.h"

namespace tf::host {

// From a body's `messages`, `tools`, `chat_template_kwargs` and `add_generation_prompt`. Throws InputError.
Conversation read_conversation(const Field& body);

}  // namespace tf::host
