#pragma once

#include <cstddef>
#include <cstdint>

#include "core/util/error.h"

namespace tf::host {

inline constexpr const char* kOverflowCode = "context_length_exceeded";

// A request that does not fit the context, with the counts that clients look for. A prompt that is refused before it
// is counted is a plain InputError with the same code.
struct Overflow : core::InputError {
  Overflow(const core::InputError& cause, size_t prompt_tokens, uint32_t context)
      : core::InputError(cause), prompt_tokens(prompt_tokens), context(context) {}

  size_t prompt_tokens;
  uint32_t context;
};

}  // namespace tf::host
