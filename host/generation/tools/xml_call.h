#pragma once

#include "host/generation/tools/call_dialect.h"

namespace tf::host {

// <function=NAME><parameter=KEY>VALUE</parameter>...</function>, as CallDialect::parse reads it.
std::optional<ToolCall> parse_xml_call(CallBody body, const Signatures& tools);

// For a value that `</parameter>` did not end: the value less a misspelled end tag, if it has one. Nothing if it ends
// in a tag that may or may not be that.
std::optional<std::string_view> without_misspelled_end(std::string_view key, std::string_view value);

}  // namespace tf::host
