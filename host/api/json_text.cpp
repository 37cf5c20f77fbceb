#include "host/api/json_text.h"

#include <fmt/core.h>

#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>

#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr size_t kMaxDepth = 128;

void append(const json::value& value, std::string& text) {
  const char* separator = "";
  if (const auto* object = value.if_object()) {
    text += '{';
    for (const auto& member : *object) {
      text.append(separator).append(json::serialize(member.key())) += ':';
      append(member.value(), text);
      separator = ",";
    }
    text += '}';
  } else if (const auto* array = value.if_array()) {
    text += '[';
    for (const json::value& element : *array) {
      append(element, text += separator);
      separator = ",";
    }
    text += ']';
  } else if (const double* number = value.if_double()) {
    text += std::isfinite(*number) ? fmt::format("{}", *number) : "null";
  } else {
    text += json::serialize(value);
  }
}

bool is_high_half(char32_t unit) { return unit >> 10 == 0x36; }
bool is_low_half(char32_t unit) { return unit >> 10 == 0x37; }

// As Windows PowerShell writes a file.
std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit_at = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return is_big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit_at(at);
    if (is_high_half(code) && is_low_half(unit_at(at + 2))) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at) & 0x3FF));
    }
    core::append_character(is_high_half(code) || is_low_half(code) ? 0xFFFD : code, text);
  }
  return text;
}

// A JavaScript client that cuts a tool's output to length may cut an emoji in two.
std::string without_lone_halves(std::string text) {
  const auto escape_at = [&text](size_t at) -> char32_t {
    uint16_t unit = 0;
    if (at + 6 <= text.size() && text.compare(at, 2, "\\u") == 0)
      std::from_chars(&text[at + 2], &text[at + 6], unit, 16);
    return unit;
  };
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const char32_t unit = escape_at(at);
    if (is_high_half(unit) && is_low_half(escape_at(at + 6))) {
      at += 6;
    } else if (is_high_half(unit) || is_low_half(unit)) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
}

}  // namespace

json::value parse_json(std::string_view text, std::string_view what) {
  std::string recoded;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = recoded = from_utf16(text, text[0] == '\xFE');
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  json::parse_options options;
  options.max_depth = kMaxDepth;
  json::parser parser({}, options);
  boost::system::error_code error;
  size_t used = parser.write(text, error);
  if (error && error != json::error::too_deep) {
    parser.reset();
    used = parser.write(without_lone_halves(std::string(text)), error);
  }
  if (!error) return parser.release();
  std::string cause = fmt::format("{} at byte {}", error.message(), used);
  try {
    core::require_utf8(text);
  } catch (const core::InputError& encoding) {  // as from a Windows console, and it looks right there
    cause = encoding.what();
  }
  throw core::InputError(fmt::format("{} is not valid JSON: {}", what, cause));
}

std::string to_json_text(const json::value& value) {
  std::string text;
  append(value, text);
  // A path or a message may hold any bytes. JSON ends in ASCII, so no unfinished character is left over.
  std::string valid;
  core::append_repaired_utf8(text, valid);
  return valid;
}

}  // namespace tf::host
