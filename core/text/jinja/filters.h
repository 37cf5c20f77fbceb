#pragma once

#include <span>
#include <string_view>

#include "core/text/jinja/function.h"

namespace tf::jinja {

// Null if the engine has no such filter.
Builtin find_filter(std::string_view name);
// Throws, naming it, if the engine has no such filter.
Builtin require_filter(std::string_view name);

// The tables that those search, beside the filters of numbers and of any value.
std::span<const NamedBuiltin> text_filters();
std::span<const NamedBuiltin> sequence_filters();

}  // namespace tf::jinja
