#include "core/util/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <cstdlib>
#include <memory>
#include <mutex>

namespace tf::core {
namespace {

LogLevel level_from_environment() {
  const char* value = std::getenv("TF_LOG");
  const std::string_view name = value == nullptr ? "" : value;
  if (name == "debug") return LogLevel::kDebug;
  if (name == "warning") return LogLevel::kWarning;
  if (name == "error") return LogLevel::kError;
  return LogLevel::kInfo;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    case LogLevel::kError:
      break;
  }
  return spdlog::level::err;
}

struct Log {
  Log() {
    logger.set_level(spdlog::level::debug);
    logger.set_pattern("%H:%M:%S %^%l%$: %v");
  }

  std::mutex mutex;
  LogLevel level = level_from_environment();
  std::function<void(LogLevel, std::string_view)> redirect;
  spdlog::logger logger{"tf-host", std::make_shared<spdlog::sinks::stderr_color_sink_st>()};
};

// Never destroyed, since a plugin may log while the process exits.
Log& the_log() {
  static Log* const log = new Log;
  return *log;
}

}  // namespace

void log_line(LogLevel level, std::string_view message) {
  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  if (level < log.level) return;
  if (log.redirect) {
    log.redirect(level, message);
  } else {
    log.logger.log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
  }
}

void set_log_level(LogLevel level) {
  const std::lock_guard lock(the_log().mutex);
  the_log().level = level;
}

void redirect_log(std::function<void(LogLevel, std::string_view)> sink) {
  const std::lock_guard lock(the_log().mutex);
  the_log().redirect = std::move(sink);
}

}  // namespace tf::core
