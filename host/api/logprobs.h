#pragma once

#include <boost/json/value.hpp>
#include <deque>
#include <optional>
#include <string>

#include "core/text/tokenizer.h"
#include "host/generation/reply/reply.h"

namespace tf::host {

// The log probabilities of a chat's content, in OpenAI's shape. A token's entry waits until its text is shown, so
// none tells of reasoning, a call or a stop string.
class ContentLogprobs {
 public:
  // Appends to `entries` those that this delta lets out.
  void add(const core::Tokenizer& tokenizer, const Delta& delta, boost::json::array& entries);

 private:
  struct Waiting {
    std::optional<core::Logprobs> logprobs;  // none for the rest of a token's text
    size_t bytes;
  };

  std::deque<core::Logprobs> undecided_;  // of the tokens after the last that is known to be content
  uint32_t decided_ = 0;
  std::deque<Waiting> waiting_;
  ptrdiff_t unclaimed_bytes_ = 0;  // shown, less those of the entries let out
};

// The log probabilities of a text completion, which has an entry for every token.
class TextLogprobs {
 public:
  // Null for a prompt's first token.
  void add(const core::Tokenizer& tokenizer, int32_t token, const core::Logprobs* logprobs, bool is_shown);
  // The last token starts with a space that the tokenizer added, and that the text does not have.
  void hide_space() { --characters_; }
  bool empty() const { return tokens_.empty(); }
  // Those added since the last call.
  boost::json::object take();

 private:
  boost::json::array tokens_;
  boost::json::array chosen_;
  boost::json::array tops_;
  boost::json::array offsets_;
  size_t characters_ = 0;
};

}  // namespace tf::host
