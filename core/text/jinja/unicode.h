// Characters as Python sees them. Malformed UTF-8 is carried along, never rejected.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tf::jinja {

// From one character's first byte to its neighbour's.
size_t next_char(std::string_view text, size_t at);
size_t previous_char(std::string_view text, size_t at);

size_t count_chars(std::string_view text);
// The byte at which character `index` starts, or the text's size.
size_t char_offset(std::string_view text, size_t index);
// The first byte from `at` on that is not white space.
size_t skip_spaces(std::string_view text, size_t at);

char32_t char_at(std::string_view text, size_t at);
std::string to_utf8(char32_t c);

bool is_space(char32_t c);
bool is_line_break(char32_t c);
bool is_letter(char32_t c);
bool is_digit(char32_t c);
bool is_alphanumeric(char32_t c);
bool is_lower(char32_t c);
bool is_upper(char32_t c);
bool is_cased(char32_t c);
bool is_printable(char32_t c);

// In UTF-8, since one character may become several.
std::string lower_char(char32_t c);
std::string upper_char(char32_t c);
std::string title_char(char32_t c);

}  // namespace tf::jinja
