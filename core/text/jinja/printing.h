// Values as text. Strings, keys and scalars keep their origin; brackets, quotes and commas are the template's.
#pragma once

#include <optional>

#include "core/text/jinja/value.h"

namespace tf::jinja {

// Python's str and repr.
Text to_text(const Value& value);
Text repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace tf::jinja
