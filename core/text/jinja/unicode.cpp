#include "core/text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/text/jinja/budget.h"
#include "core/text/utf8.h"

namespace tf::jinja {
namespace {

utf8proc_int32_t code(char32_t c) { return static_cast<utf8proc_int32_t>(c); }

bool category_within(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code(c));
  return category >= first && category <= last;
}

// Small letters with no capital of their own, such as ß and ﬁ, are spelled out first.
std::u32string spelled_out(char32_t c) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      is_lower(c) ? utf8proc_decompose_char(code(c), folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr) : 0;
  return count > 1 ? std::u32string(folded.begin(), folded.begin() + count) : std::u32string(1, c);
}

}  // namespace

size_t next_char(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && core::is_continuation_byte(text[at]));
  return at;
}

size_t previous_char(std::string_view text, size_t at) {
  do {
    --at;
  } while (at > 0 && core::is_continuation_byte(text[at]));
  return at;
}

size_t count_chars(std::string_view text) {
  if (text.empty()) return 0;
  Budget::spend_on_bytes(text.size());
  return text.size() - std::count_if(text.begin() + 1, text.end(), core::is_continuation_byte);
}

size_t char_offset(std::string_view text, size_t index) {
  size_t at = 0;
  for (; index > 0 && at < text.size(); --index) at = next_char(text, at);
  return at;
}

size_t skip_spaces(std::string_view text, size_t at) {
  while (at < text.size() && is_space(char_at(text, at))) at = next_char(text, at);
  return at;
}

char32_t char_at(std::string_view text, size_t at) {
  utf8proc_int32_t c = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                                       static_cast<utf8proc_ssize_t>(text.size() - at), &c);
  return length > 0 ? static_cast<char32_t>(c) : U'\uFFFD';
}

std::string to_utf8(char32_t c) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code(c), bytes.data())};
}

bool is_space(char32_t c) {
  if (c < 0x80) return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
  return c == 0x85 || category_within(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 || c == 0x2029;
}

bool is_letter(char32_t c) { return category_within(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }

bool is_digit(char32_t c) { return utf8proc_category(code(c)) == UTF8PROC_CATEGORY_ND; }

bool is_alphanumeric(char32_t c) {
  return is_letter(c) || category_within(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_lower(char32_t c) { return utf8proc_category(code(c)) == UTF8PROC_CATEGORY_LL; }

bool is_upper(char32_t c) { return utf8proc_category(code(c)) == UTF8PROC_CATEGORY_LU; }

bool is_cased(char32_t c) { return category_within(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT); }

bool is_printable(char32_t c) { return c == ' ' || category_within(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO); }

std::string lower_char(char32_t c) { return c == U'\u0130' ? "i\u0307" : to_utf8(utf8proc_tolower(code(c))); }

std::string upper_char(char32_t c) {
  std::string upper;
  for (const char32_t letter : spelled_out(c)) upper += to_utf8(utf8proc_toupper(code(letter)));
  return upper;
}

std::string title_char(char32_t c) {
  std::string title;
  for (const char32_t letter : spelled_out(c)) {
    title += to_utf8(title.empty() ? utf8proc_totitle(code(letter)) : code(letter));
  }
  return title;
}

}  // namespace tf::jinja
