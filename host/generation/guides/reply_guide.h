#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/text/guide.h"
#include "host/generation/reply/reply_parser.h"

namespace tf::host {

// What one reply must keep to, in tokens.
struct ReplyRules {
  uint32_t vocab_size = 0;
  std::vector<int32_t> eos_tokens;
  std::vector<int32_t> newlines;  // the tokens for "\n" and then "\n\n", as far as there are any

  std::function<std::string_view(int32_t)> bytes_of;

  std::optional<ReasoningMarks> marks;
  int32_t prompt_end = -1;  // its last token that is not blank
  std::optional<uint32_t> thinking_budget;

  std::optional<int32_t> call_opener;
  bool forbids_calls = false;
  std::vector<std::vector<int32_t>> forced_starts;  // none empty
  std::shared_ptr<const core::Guide> format;
};

// Leaves the reasoning free but for its length, and then holds the answer to a forced start or to the format. It finds
// the reasoning where ReplyParser does. Null if the rules ask for nothing.
std::shared_ptr<const core::Guide> reply_guide(ReplyRules rules);

}  // namespace tf::host
