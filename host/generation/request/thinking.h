#pragma once

#include <array>
#include <boost/json/value.hpp>
#include <string_view>

namespace tf::host {

inline constexpr std::array<std::string_view, 7> kEfforts = {"none", "minimal", "low", "medium",
                                                             "high", "xhigh",   "max"};

// Tells a chat template one of kEfforts, by each name that templates know it by. What is already there stays.
inline void add_effort(std::string_view effort, boost::json::object& kwargs) {
  if (effort == "none") {
    kwargs.emplace("enable_thinking", false);
    return;
  }
  if (!kwargs.emplace("reasoning_effort", boost::json::string_view(effort)).second) return;
  const bool is_low = effort == "minimal" || effort == "low";
  if (is_low) kwargs.emplace("low_effort", true);
  if (is_low || effort == "medium") kwargs.emplace("medium_effort", true);
}

}  // namespace tf::host
