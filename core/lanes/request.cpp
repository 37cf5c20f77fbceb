#include "core/lanes/request.h"

#include <fmt/core.h>

#include <cmath>

#include "core/error.h"
#include "core/lanes/steerer.h"

namespace tf::core {
namespace {

void check_sampling(const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    throw InputError(fmt::format("temperature is {}, and must be 0 or more", sampling.temperature));
  }
  for (const auto& [name, value] : {std::pair{"top_p", sampling.top_p}, std::pair{"min_p", sampling.min_p}}) {
    if (std::isnan(value) || value < 0 || value > 1) {
      throw InputError(fmt::format("{} is {}, and must be from 0 to 1", name, value));
    }
  }
}

void check_length(size_t prompt_tokens, std::optional<uint32_t> max_tokens, uint32_t context) {
  constexpr const char* kCode = "context_length_exceeded";
  if (prompt_tokens >= context) {
    throw InputError(
        fmt::format("the prompt has {} tokens, which leaves no room for a reply in the context of {} tokens",
                    prompt_tokens, context),
        kCode);
  }
  if (max_tokens && prompt_tokens + *max_tokens > context) {
    throw InputError(
        fmt::format("the prompt's {} tokens and max_tokens of {} make {}, more than the context of {} tokens",
                    prompt_tokens, *max_tokens, prompt_tokens + *max_tokens, context),
        kCode);
  }
}

}  // namespace

void check_request(const Request& request, uint32_t vocab_size, uint32_t context) {
  if (request.prompt.empty()) throw InputError("the prompt is empty");
  for (size_t i = 0; i < request.prompt.size(); ++i) {
    const int32_t token = request.prompt[i];
    if (token < 0 || static_cast<uint32_t>(token) >= vocab_size) {
      throw InputError(fmt::format("token id {} at position {} of the prompt is out of range: ids run from 0 to {}",
                                   token, i, vocab_size - 1));
    }
  }
  // That token goes through a window, which takes no embeddings.
  if (!request.rows.empty() && request.rows.back().end() >= request.prompt.size()) {
    throw InputError("the prompt ends inside an image or a video; some text must follow it");
  }
  if (request.on_prompt_logprobs && !request.rows.empty()) {
    throw InputError("a prompt with an image or a video has no logprobs");
  }
  if (request.max_tokens == 0U && !request.on_prompt_logprobs) throw InputError("max_tokens must be at least 1");
  check_length(request.prompt.size(), request.max_tokens, context);
  check_sampling(request.sampling);
  check_steering(request, vocab_size);
}

}  // namespace tf::core
