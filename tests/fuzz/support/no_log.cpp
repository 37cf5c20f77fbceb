#include "core/util/log.h"

void tf::core::log_line(LogLevel /*level*/, std::string_view /*message*/) {}
