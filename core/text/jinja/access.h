// Looking inside a value.
#pragma once

#include "core/text/jinja/value.h"

namespace tf::jinja {

// `value.name` prefers a method to an item of that name, and `value[key]` an item to a method.
Value get_attribute(const Value& value, const Text& name);
Value get_item(const Value& value, const Value& key);
// Each bound is an integer or None.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

bool is_iterable(const Value& value);
// What a loop over the value would see.
List iterate(const Value& value);
size_t length(const Value& value);

}  // namespace tf::jinja
