#pragma once

#include <boost/json/fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "host/generation/tools/tool_call.h"

namespace tf::host {

// How a model writes a tool call: the token `open`, a body, and the token `close`. A plugin names its model's with
// TF_PROPERTY_TOOL_DIALECT.
struct CallDialect {
  std::string_view name;
  std::string_view open;
  std::string_view close;
  std::string_view lead;  // what a body starts with, after white space
  bool has_bare_values;   // an argument is unquoted text between tags, and not part of a JSON object
  // The start of a body that calls this tool.
  std::string (*start)(std::string_view tool);
  // Whether a mark that comes after this much of a body is part of an argument.
  bool (*is_in_argument)(std::string_view body);
  // Nothing if the body is malformed. `tools` are as in a Conversation; a call may name a tool that they lack.
  std::optional<ToolCall> (*parse)(std::string_view body, const boost::json::array& tools);
};

// Null if there is no such dialect.
const CallDialect* find_call_dialect(std::string_view name);

}  // namespace tf::host
