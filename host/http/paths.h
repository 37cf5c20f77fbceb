#pragma once

#include <string>
#include <string_view>

namespace tf::http {

// A request's target as the routes spell it. Clients join a base URL and a route in many ways, so a route that they use
// may come without its /v1, with two, or with slashes to spare. Any other path stays as it is, so that a proxy's rule
// against it holds. The query is dropped.
std::string usual_path(std::string_view target);

}  // namespace tf::http
