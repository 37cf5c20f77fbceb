#pragma once

#include <fmt/core.h>

#include <functional>
#include <string_view>
#include <utility>

namespace tf::core {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Lines go to stderr, from any thread. The level starts at kInfo, or as TF_LOG (debug, info, warning, error) says.
void log_line(LogLevel level, std::string_view message);
void set_log_level(LogLevel level);
// Sends the lines to `sink` instead, one call at a time, until it is called with an empty one.
void redirect_log(std::function<void(LogLevel, std::string_view)> sink);

template <typename... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kDebug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tf::core
