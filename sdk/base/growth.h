// The host's structs may be shorter or longer than this plugin's headers have them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace tf::sdk {

// A copy in which the fields that the host does not have are zero.
template <typename Struct>
Struct widened(const Struct& given) {
  Struct whole{};
  std::memcpy(&whole, &given, std::min<size_t>(given.size, sizeof(Struct)));
  return whole;
}

// Writes those fields of `value` that both sides know, and leaves out.size as it is.
template <typename Struct>
void write_known_fields(Struct& out, Struct value) {
  const size_t bytes = std::min(out.size, value.size);
  value.size = out.size;
  std::memcpy(&out, &value, bytes);
}

}  // namespace tf::sdk
