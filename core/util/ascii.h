#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tf::core {

inline constexpr std::string_view kAsciiSpace = " \t\r\n";

inline std::string_view trim_ascii(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kAsciiSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kAsciiSpace) + 1);
}

inline std::string lower_ascii(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  return lower;
}

// `prefix` is in lower case.
inline bool starts_with_any_case(std::string_view text, std::string_view prefix) {
  return lower_ascii(text.substr(0, prefix.size())) == prefix;
}

// Removes from `text` what comes before the next separator, and that separator, and returns the former.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace tf::core
