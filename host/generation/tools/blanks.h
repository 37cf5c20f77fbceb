#pragma once

#include <string_view>

#include "core/util/ascii.h"

namespace tf::host {

inline bool is_blank(char byte) { return core::kAsciiSpace.find(byte) != std::string_view::npos; }
inline bool is_blank(std::string_view text) {
  return text.find_first_not_of(core::kAsciiSpace) == std::string_view::npos;
}

}  // namespace tf::host
