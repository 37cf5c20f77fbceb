#include "host/api/reply_bounds.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/util/error.h"

namespace tf::host {
namespace {

constexpr uint64_t kMostTokens = uint64_t{1} << 24;
constexpr uint64_t kMostLogprobs = uint64_t{1} << 22;

// Each is copied a few times on its way out.
constexpr size_t kTokenBytes = 16;
constexpr size_t kLogprobBytes = 256;
constexpr size_t kTextCopies = 3;

// Something that a request holds for each token of its prompts and of its replies.
struct Bound {
  uint64_t most;
  uint64_t per_prompt_token;
  uint64_t per_reply_token;
  const char* what;
  const char* remedy;
};

void apply(const Bound& bound, std::span<PreparedRequest> prompts, const ReplyShape& shape, uint32_t context) {
  const auto limit_of = [context](const core::LaneRequest& lane) -> uint64_t {
    return lane.max_tokens.value_or(context - lane.prompt.size());
  };
  uint64_t of_prompts = 0;
  uint64_t of_replies = 0;
  for (const PreparedRequest& prompt : prompts) {
    of_prompts += shape.choices * bound.per_prompt_token * prompt.lane.prompt.size();
    of_replies += shape.choices * bound.per_reply_token * limit_of(prompt.lane);
  }
  if (of_prompts + of_replies <= bound.most) return;

  const uint64_t per_step = shape.choices * bound.per_reply_token * prompts.size();
  const uint64_t left = of_prompts < bound.most ? (bound.most - of_prompts) / per_step : 0;
  // A limit that was cut to the context's end has become none.
  const auto is_limited = [](const PreparedRequest& prompt) { return prompt.lane.max_tokens.has_value(); };
  if ((shape.has_own_limit && std::ranges::any_of(prompts, is_limited)) || left == 0) {
    throw core::InputError(fmt::format("the request could hold {} {} over all its choices, and may hold {}: {}",
                                       of_prompts + of_replies, bound.what, bound.most, bound.remedy),
                           "reply_too_large");
  }
  for (PreparedRequest& prompt : prompts) prompt.lane.max_tokens = std::min(limit_of(prompt.lane), left);
}

size_t count(const std::vector<core::Logprobs>& logprobs) {
  return logprobs.empty() ? 0 : logprobs.size() * (1 + logprobs.front().top.size());
}

}  // namespace

void bound_replies(std::span<PreparedRequest> prompts, const ReplyShape& shape, uint32_t context) {
  const core::LaneRequest& lane = prompts.front().lane;
  const uint64_t each = 1 + lane.top_logprobs;
  apply({kMostLogprobs, lane.on_prompt_logprobs ? each : 0, lane.on_logprobs && shape.keeps_logprobs ? each : 0,
         "logprobs", "lower 'n', the limit on tokens or the number of alternatives, or stream a chat or a completion"},
        prompts, shape, context);
  apply({kMostTokens, 1, 1, "tokens", "lower 'n', the number of prompts or the limit on tokens"}, prompts, shape,
        context);
}

size_t held_bytes(std::span<const PreparedRequest> prompts, const ReplyShape& shape) {
  size_t tokens = 0;
  for (const PreparedRequest& prompt : prompts) tokens += prompt.lane.prompt.size();
  return shape.choices * tokens * kTokenBytes;
}

size_t held_bytes(const Delta& delta, const ReplyShape& shape) {
  const size_t logprobs = shape.keeps_logprobs ? count(delta.logprobs) + count(delta.prompt_logprobs) : 0;
  return delta.tokens.size() * kTokenBytes + logprobs * kLogprobBytes +
         (delta.reasoning.size() + delta.content.size()) * kTextCopies;
}

}  // namespace tf::host
