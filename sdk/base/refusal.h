#pragma once

#include <fmt/core.h>

#include <utility>

#include "sdk/error.h"

namespace tf::sdk {

// Turns down a call of the host's, before anything has changed.
template <typename... Args>
[[noreturn]] void refuse_call(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(TF_BAD_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

template <typename T>
T& present(T* argument, const char* name) {
  if (argument == nullptr) refuse_call("the {} is null", name);
  return *argument;
}

// `size` reaches through the last field that the call cannot do without. Later ones are read by TF_HAS or widened().
template <typename Struct>
const Struct& checked(const Struct* argument, uint32_t size, const char* name) {
  const uint32_t given = present(argument, name).size;
  if (given < size) refuse_call("the {} has size {}, but at least {} is needed", name, given, size);
  return *argument;
}

}  // namespace tf::sdk
