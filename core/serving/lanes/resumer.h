#pragma once

#include <cstdint>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/prompt_cache.h"
#include "core/serving/lanes/stream.h"

namespace tf::core {

// Starts prompts from the prompt cache's states. A prompt that begins as an older one does, which is still being read,
// waits for that one to save the state at which they part. So they read what they share once.
class Resumer {
 public:
  explicit Resumer(const LanguageInstance& instance) : instance_(instance) {}

  // Before each pass. Every prompt that has not begun is resumed, left to start afresh, or marked as awaiting a state.
  void resume(Streams running, PromptCache& cache);

  uint64_t hits() const { return hits_; }
  uint64_t cached_tokens() const { return cached_tokens_; }

 private:
  // False if it must wait.
  bool resume(Stream& stream, Streams older, PromptCache& cache);

  const LanguageInstance& instance_;
  uint64_t hits_ = 0;
  uint64_t cached_tokens_ = 0;
};

}  // namespace tf::core
