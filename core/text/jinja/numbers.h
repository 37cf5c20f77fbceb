// Numbers to and from text, as Python writes and reads them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text/jinja/value.h"

namespace tf::jinja {

std::string integer_to_string(Int value, int base = 10);
// The shortest digits that read back exactly.
std::string float_to_string(double value);
// As printf's %f, %e or %g would, in any locale.
std::string float_to_string(double value, char conversion, int64_t precision);
std::string hex_digits(char32_t value, size_t width);

// Base 0 goes by the prefix, as a literal does.
std::optional<Int> parse_integer(std::string_view text, int base);
std::optional<double> parse_float(std::string_view text);

// Towards zero.
Int float_to_integer(double value);
[[noreturn]] void fail_overflow();

}  // namespace tf::jinja
