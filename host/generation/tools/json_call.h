#pragma once

#include "host/generation/tools/call_dialect.h"

namespace tf::host {

// {"name": NAME, "arguments": {...}}, as CallDialect::parse reads it.
std::optional<ToolCall> parse_json_call(CallBody body, const Signatures& tools);

}  // namespace tf::host
