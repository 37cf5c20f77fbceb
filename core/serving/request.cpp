#include "core/serving/request.h"

#include <fmt/core.h>

#include <cmath>

#include "core/util/error.h"

namespace tf::core {
namespace {

void check_range(const char* name, float value, float least, float most) {
  if (value >= least && value <= most) return;
  throw InputError(fmt::format("{} is {}, and must be from {} to {}", name, value, least, most));
}

void check_sampling(const Sampling& sampling) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    throw InputError(fmt::format("temperature is {}, and must be 0 or more", sampling.temperature));
  }
  check_range("top_p", sampling.top_p, 0, 1);
  check_range("min_p", sampling.min_p, 0, 1);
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

void check_steering(const LaneRequest& request, uint32_t vocab_size) {
  check_range("presence_penalty", request.penalties.presence, -2, 2);
  check_range("frequency_penalty", request.penalties.frequency, -2, 2);
  check_range("repetition_penalty", request.penalties.repetition, 0.01F, 100);
  std::vector<bool> is_biased(request.biases().empty() ? 0 : vocab_size);
  for (const auto& [token, bias] : request.biases()) {
    if (token < 0 || static_cast<uint32_t>(token) >= vocab_size) {
      throw InputError(
          fmt::format("token id {} in logit_bias is out of range: ids run from 0 to {}", token, vocab_size - 1));
    }
    if (is_biased[token]) throw InputError(fmt::format("token id {} is in logit_bias twice", token));
    is_biased[token] = true;
    check_range("a value of logit_bias", bias, -100, 100);
  }
  if (request.top_logprobs > kMaxTopLogprobs) {
    throw InputError(fmt::format("logprobs can have at most {} alternatives (top_logprobs), not {}", kMaxTopLogprobs,
                                 request.top_logprobs));
  }
}

}  // namespace

void check_request(const LaneRequest& request, uint32_t vocab_size, uint32_t context) {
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
