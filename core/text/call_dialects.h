#pragma once

#include <array>
#include <string_view>

namespace tf::core {

// The ways of writing a tool call that the host can read. A plan that names another is refused.
inline constexpr std::array<std::string_view, 2> kCallDialects = {"xml", "json"};

}  // namespace tf::core
