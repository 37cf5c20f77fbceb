#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tf::core {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

inline bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

// Throws InputError with the offset of the first byte that belongs to no character.
void require_utf8(std::string_view text);

// Appends `bytes` to `out` with U+FFFD for each maximal ill-formed part, as Unicode recommends. A character that more
// bytes could still finish is left out and returned.
std::string_view append_repaired_utf8(std::string_view bytes, std::string& out);

struct Character {
  char32_t code = 0;
  size_t size = 0;  // in bytes
};

// Both take valid text that is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& out);

// Unicode's White_Space property.
bool is_white_space(char32_t code);
// Letters, marks, digits, connectors and joiners: what \w means in Unicode.
bool is_word_character(char32_t code);

}  // namespace tf::core
