// The escapes of URLs. A '%' that begins none stands for itself.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace tf::core {

// The byte at `at`, which moves past it: by three for "%2B".
inline uint8_t take_unescaped(std::string_view text, size_t& at) {
  if (text[at] == '%' && text.size() - at >= 3) {
    uint8_t byte = 0;
    const char* end = text.data() + at + 3;
    if (std::from_chars(end - 2, end, byte, 16).ptr == end) {
      at += 3;
      return byte;
    }
  }
  return text[at++];
}

inline std::string unescape(std::string_view text) {
  std::string bytes;
  for (size_t at = 0; at < text.size();) bytes += static_cast<char>(take_unescaped(text, at));
  return bytes;
}

}  // namespace tf::core
