#pragma once

#include <string>
#include <string_view>

#include "host/http/exchange.h"

namespace tf::host {

// In the shape of the dialect that `path` belongs to.
http::Response error_response(std::string_view path, int status, const std::string& message,
                              const std::string& code = {});

}  // namespace tf::host
