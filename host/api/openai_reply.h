#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "host/api/reply_writer.h"
#include "host/api/toolbox.h"

namespace tf::host {

// How the caller wants the reply written.
struct OpenAiStyle {
  bool is_chat = false;
  bool include_usage = false;
  bool return_token_ids = false;
  bool logprobs = false;
  uint32_t choices = 1;  // for each prompt
  // With `echo`, one for each prompt: its text, unless it came as ids.
  std::vector<std::optional<std::string>> echoes;
  Toolbox tools;
};

std::shared_ptr<ReplyWriter> make_openai_writer(Outlet outlet, OpenAiStyle style);

}  // namespace tf::host
