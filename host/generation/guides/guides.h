#pragma once

#include <future>
#include <memory>
#include <optional>
#include <span>

#include "core/models/language/language_model.h"
#include "host/generation/reply/reply_parser.h"
#include "host/generation/request/request.h"

namespace tf::core::grammar {
class Vocabulary;
}

namespace tf::host {

// Builds the guides for constrained decoding: a request's schema, tool choice and thinking budget, over one model's
// tokens. Any thread may call it.
class Guides {
 public:
  explicit Guides(const core::LanguageModel& model);

  // For the answer's format alone; null without one. Throws InputError.
  std::shared_ptr<const core::Guide> for_format(const Steering& steering) const;
  // Null if any token may come.
  std::shared_ptr<const core::Guide> for_reply(const Steering& steering, std::shared_ptr<const core::Guide> format,
                                               std::optional<ReasoningMarks> marks,
                                               std::span<const int32_t> prompt) const;
  // `guide`, which may be null, with every call held to `calls.strict`.
  std::shared_ptr<const core::Guide> with_strict_calls(const CallSyntax& calls, std::optional<ReasoningMarks> marks,
                                                       std::span<const int32_t> prompt,
                                                       std::shared_ptr<const core::Guide> guide) const;

  // `guide`, which may be null, kept from ending before `min_tokens`. Throws InputError for a stop token out of range.
  std::shared_ptr<const core::Guide> with_min_tokens(const Steering& steering,
                                                     std::shared_ptr<const core::Guide> guide) const;

 private:
  const core::LanguageModel& model_;
  // Sorting a large vocabulary takes as long as many tokens do, so it is done in the background from the start.
  const std::shared_future<std::shared_ptr<const core::grammar::Vocabulary>> vocabulary_;
};

}  // namespace tf::host
