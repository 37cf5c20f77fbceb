// Python's string operations. Every byte of a result has the origin of the byte it was made from.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/jinja/value.h"

namespace tf::jinja {

enum class Side : uint8_t { kLeft, kRight, kBoth };

// Linear in the text, whatever the needle. Both give npos if it is absent.
size_t find_first(std::string_view text, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view text, std::string_view needle);

// `chars` and `separator` are strings, or None for white space. A negative `limit` is none.
Text strip(const Text& text, const Value& chars = None{}, Side side = Side::kBoth);
List split(const Text& text, const Value& separator, int64_t limit, Side from = Side::kLeft);
List split_lines(const Text& text, bool keep_ends);
List characters(const Text& text);
Text join(const Text& separator, const List& strings);
Text replace(const Text& text, const Text& old, const Text& replacement, int64_t limit);
Text repeat(const Text& text, int64_t count);
// Puts `fill` on `side` until the text is `width` characters long.
Text pad(const Text& text, int64_t width, Side side, const Text& fill = Text(" "));

// Replaces each character, given with its position, by what `substitute` returns, unless that is empty.
Text rewrite(const Text& text, const std::function<std::string(char32_t c, size_t at)>& substitute);
Text lower(const Text& text);
Text upper(const Text& text);
Text capitalize(const Text& text);
Text title(const Text& text);
bool is_all_lower(const Text& text);
bool is_all_upper(const Text& text);
// Markup is returned as it is.
Text escape_html(const Text& text);

}  // namespace tf::jinja
