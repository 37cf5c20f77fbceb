// Python's two format languages, in their common forms.
#pragma once

#include "core/text/jinja/function.h"

namespace tf::jinja {

// `pattern % values`, where `values` is a tuple, a map or one value.
Text format_percent(const Text& pattern, const Value& values);
// `pattern.format(...)`
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace tf::jinja
