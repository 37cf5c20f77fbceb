#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host/generation/tools/signatures.h"
#include "host/generation/tools/tool_call.h"

namespace tf::host {

inline constexpr std::string_view kUsualCallOpen = "<tool_call>";
inline constexpr std::string_view kUsualCallClose = "</tool_call>";

// What stands between a call's marks.
struct CallBody {
  std::string_view text;
  bool is_closed = true;    // by the closing mark, so no argument is still to come
  bool is_damaged = false;  // around the text, so it counts only if it fits its tool
};

// How a model writes a tool call: the token `open`, a body, and the token `close`. A plugin declares its model's with
// TF_PROPERTY_TOOL_DIALECT, TF_PROPERTY_TOOL_OPEN and TF_PROPERTY_TOOL_CLOSE.
struct CallDialect {
  // A near miss is repaired if the tool's signature leaves one reading; so is a body in the other dialect. Nothing if
  // it is malformed or ambiguous. A sound call may name a tool that is not offered.
  std::optional<ToolCall> parse(CallBody body, const Signatures& tools) const;

  std::string open;
  std::string close;
  bool has_bare_values;  // an argument is unquoted text between tags, and not part of a JSON object
  // The start of a body that calls this tool.
  std::string (*start)(std::string_view tool);
};

// Null if there is no such dialect. An empty mark stands for the usual one.
std::shared_ptr<const CallDialect> find_call_dialect(std::string_view name, std::string_view open = {},
                                                     std::string_view close = {});

// Whichever dialect the model is meant to write.
bool is_json_body(std::string_view text);

}  // namespace tf::host
