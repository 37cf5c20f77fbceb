#pragma once

#include <cstddef>
#include <cstdint>

#include "core/util/error.h"

namespace tf::host {

inline constexpr const char* kOverflowCode = "context_length_exceeded";

// A request that does not fit the context, with the counts that clients look for. A prompt that is refused before it
// is counted is a plain InputError with the same code.
struct Overflow : core::InputError {
  Overflow(const core::InputError& cause, size_t prompt_tokens, uint32_t context, bool is_whole_count = true)
      : core::InputError(cause), prompt_tokens(prompt_tokens), context(context), is_whole_count(is_whole_count) {}

  size_t prompt_tokens;
  uint32_t context;
  bool is_whole_count;  // false: counting stopped there
};

}  // namespace tf::host
