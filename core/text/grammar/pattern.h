#pragma once

#include <string_view>

#include "core/text/grammar/terms.h"

namespace tf::core::grammar {

// The texts in which an ECMA-262 regular expression finds a match. Throws InputError for one that is malformed, or that
// has a back reference, a lookbehind, a word boundary or flags.
Terms::Id parse_pattern(std::string_view pattern, Terms& terms);
// The same, for a match from the text's start to its end.
Terms::Id parse_whole_pattern(std::string_view pattern, Terms& terms);

// Valid UTF-8, as characters.
std::u32string characters_of(std::string_view text);

}  // namespace tf::core::grammar
