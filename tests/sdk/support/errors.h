#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

#include "sdk/error.h"

namespace tf::sdk::test {

// Whether `call` throws an Error with this status, whose message has all of `words`.
template <typename Call>
testing::AssertionResult refuses(const Call& call, tf_status status, std::initializer_list<std::string_view> words) {
  try {
    call();
  } catch (const Error& error) {
    bool matches = error.status() == status;
    for (const std::string_view word : words)
      matches &= std::string_view(error.what()).find(word) != std::string_view::npos;
    return testing::AssertionResult(matches) << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tf::sdk::test
