// Anthropic's Messages API.
#pragma once

#include <memory>

#include "host/api/fields.h"
#include "host/api/reply_writer.h"

namespace tf::host {

// Also for count_tokens, so `max_tokens` may be absent. Throws InputError naming the field.
ApiCall read_anthropic_message(const Field& body);

struct AnthropicStyle {
  bool hides_thinking = false;  // it then travels in the signature
  std::optional<uint32_t> max_tokens;
};

std::shared_ptr<ReplyWriter> make_anthropic_writer(Outlet outlet, AnthropicStyle style);

}  // namespace tf::host
