#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>

// Servers differ in what they send, so a JSON pointer that leads nowhere, or to another type, just gives nothing.
namespace tf::bench {

inline const boost::json::value* value_at(const boost::json::value& root, std::string_view pointer) {
  boost::system::error_code ignored;
  const boost::json::value* value = root.find_pointer(pointer, ignored);
  return value != nullptr && !value->is_null() ? value : nullptr;
}

inline const boost::json::array* array_at(const boost::json::value& root, std::string_view pointer) {
  const boost::json::value* value = value_at(root, pointer);
  return value != nullptr ? value->if_array() : nullptr;
}

inline std::optional<std::string> text_at(const boost::json::value& root, std::string_view pointer) {
  const boost::json::value* value = value_at(root, pointer);
  if (value == nullptr || !value->is_string()) return std::nullopt;
  return std::string(value->get_string());
}

inline std::optional<double> number_at(const boost::json::value& root, std::string_view pointer) {
  const boost::json::value* value = value_at(root, pointer);
  if (value == nullptr || !value->is_number()) return std::nullopt;
  return value->to_number<double>();
}

}  // namespace tf::bench
