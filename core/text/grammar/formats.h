#pragma once

#include <optional>
#include <string_view>

namespace tf::core::grammar {

// A pattern whose every match is a valid string of that `format`. It is empty for a format that any string satisfies.
std::optional<std::string_view> format_pattern(std::string_view format);

}  // namespace tf::core::grammar
