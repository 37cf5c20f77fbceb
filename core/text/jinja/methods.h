#pragma once

#include <optional>

#include "core/text/jinja/value.h"

namespace tf::jinja {

// The method `name` of a string, list or map, bound to it; nothing if Python has none of that name.
std::optional<Value> find_method(const Value& self, const Text& name);

}  // namespace tf::jinja
