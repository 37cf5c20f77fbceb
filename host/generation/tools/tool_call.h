#pragma once

#include <boost/json/fwd.hpp>
#include <string>

namespace tf::host {

struct ToolCall {
  std::string name;
  std::string arguments;  // the text of a JSON object

  bool operator==(const ToolCall&) const = default;
};

boost::json::value parse_arguments(const ToolCall& call);

}  // namespace tf::host
