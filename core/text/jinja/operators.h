// Python's arithmetic and comparisons.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/text/jinja/value.h"

namespace tf::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcat,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
};

std::string_view symbol(Operator op);
Value apply(Operator op, const Value& left, const Value& right);
Value negate(const Value& value);

bool less(const Value& left, const Value& right);
// The positions of `keys` in the order of a stable sort.
std::vector<size_t> sorted_order(const List& keys, bool descending = false);

}  // namespace tf::jinja
