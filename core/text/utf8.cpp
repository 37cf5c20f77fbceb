#include "core/text/utf8.h"

#include <utf8proc.h>

#include <array>
#include <cstdint>

#include "core/util/error.h"

namespace tf::core {
namespace {

// How far the bytes at the start of a text get toward one character.
struct Attempt {
  enum class Result : uint8_t { kWhole, kUnfinished, kIllFormed };
  Result result;
  size_t size;
};

// Follows table 3-7 of the Unicode standard, which rules out overlong forms and surrogates by the second byte.
Attempt attempt_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Attempt::Result::kWhole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Attempt::Result::kIllFormed, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Attempt::Result::kUnfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {Attempt::Result::kIllFormed, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Attempt::Result::kWhole, size};
}

}  // namespace

void require_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const Attempt attempt = attempt_character(text.substr(at));
    if (attempt.result != Attempt::Result::kWhole) {
      throw InputError("the text is not valid UTF-8 at byte " + std::to_string(at));
    }
    at += attempt.size;
  }
}

std::string_view append_repaired_utf8(std::string_view bytes, std::string& out) {
  while (!bytes.empty()) {
    const Attempt attempt = attempt_character(bytes);
    if (attempt.result == Attempt::Result::kUnfinished) break;
    out += attempt.result == Attempt::Result::kWhole ? bytes.substr(0, attempt.size) : kReplacementCharacter;
    bytes.remove_prefix(attempt.size);
  }
  return bytes;
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                                 static_cast<utf8proc_ssize_t>(text.size()), &code);
  return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

Character last_character(std::string_view text) {
  size_t begin = text.size() - 1;
  while (is_continuation_byte(text[begin])) --begin;
  return first_character(text.substr(begin));
}

void append_character(char32_t code, std::string& out) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  out.append(bytes.begin(), bytes.begin() + size);
}

bool is_white_space(char32_t code) {
  if ((code >= U'\t' && code <= U'\r') || code == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(char32_t code) {
  if (code == 0x200C || code == 0x200D) return true;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}

}  // namespace tf::core
