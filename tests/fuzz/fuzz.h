// A fuzz target is tests/fuzz/NAME.cpp, which defines `fuzz`; see docs/development.md.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/util/error.h"

// It may throw InputError. Any other exception is a finding.
void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const tf::core::InputError&) {
    return 0;
  }
  return 0;
}
