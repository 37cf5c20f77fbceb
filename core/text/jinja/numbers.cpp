#include "core/text/jinja/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";

char ascii_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

// A number's text without its sign and the underscores between its digits.
struct Magnitude {
  explicit Magnitude(std::string_view text) : negative(text.starts_with('-')) {
    if (negative || text.starts_with('+')) text.remove_prefix(1);
    for (size_t i = 0; i < text.size(); ++i) {
      const bool separates = text[i] == '_' && i > 0 && i + 1 < text.size() && text[i - 1] != '_';
      if (!separates) digits += ascii_lower(text[i]);
    }
  }

  bool negative;
  std::string digits;
};

int base_of_prefix(std::string_view digits) {
  if (digits.starts_with("0x")) return 16;
  if (digits.starts_with("0o")) return 8;
  return digits.starts_with("0b") ? 2 : 10;
}

}  // namespace

std::string integer_to_string(Int value, int base) {
  std::string reversed;
  for (Int rest = value; rest != 0 || reversed.empty(); rest /= base) {
    reversed += kDigits[std::abs(static_cast<int>(rest % base))];
  }
  if (value < 0) reversed += '-';
  return {reversed.rbegin(), reversed.rend()};
}

std::string float_to_string(double value) {
  if (std::isnan(value)) return "nan";
  const double size = std::fabs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format).ptr);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string float_to_string(double value, char conversion, int64_t precision) {
  constexpr int kMaxPrecision = 400;
  if (precision > kMaxPrecision) throw Error(unsupported("a precision above " + std::to_string(kMaxPrecision)));
  std::chars_format format = std::chars_format::general;
  if (conversion == 'f') format = std::chars_format::fixed;
  if (conversion == 'e') format = std::chars_format::scientific;
  std::array<char, 320 + kMaxPrecision> buffer{};  // a double has at most 309 digits before its point
  char* first = buffer.data();
  return {first, std::to_chars(first, first + buffer.size(), value, format, static_cast<int>(precision)).ptr};
}

std::string hex_digits(char32_t value, size_t width) {
  const std::string digits = integer_to_string(value, 16);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

std::optional<Int> parse_integer(std::string_view text, int base) {
  Magnitude number(text);
  const int prefixed = base_of_prefix(number.digits);
  if (base == 0) base = prefixed;
  if (base == prefixed && base != 10) number.digits.erase(0, 2);
  if (number.digits.empty() || base < 2 || number.digits.find_first_not_of(kDigits.substr(0, base)) != kDigits.npos) {
    return std::nullopt;
  }
  Int value = 0;
  for (const char digit : number.digits) {
    if (__builtin_mul_overflow(value, base, &value) || __builtin_add_overflow(value, kDigits.find(digit), &value)) {
      fail_overflow();
    }
  }
  return number.negative ? -value : value;
}

std::optional<double> parse_float(std::string_view text) {
  const Magnitude number(text);
  const char* end = number.digits.data() + number.digits.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(number.digits.data(), end, value);
  if (stop != end || error == std::errc::invalid_argument || number.digits.starts_with('-')) return std::nullopt;
  if (error == std::errc::result_out_of_range) value = number.digits.find("e-") == std::string::npos ? HUGE_VAL : 0;
  return number.negative ? -value : value;
}

Int float_to_integer(double value) {
  if (!(std::fabs(value) < 0x1p127)) fail_overflow();
  return static_cast<Int>(value);
}

void fail_overflow() { throw Error(unsupported("an integer of more than 127 bits")); }

}  // namespace tf::jinja
