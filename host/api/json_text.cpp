#include "host/api/json_text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>
#include <memory>
#include <system_error>

#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr size_t kMaxDepth = 128;
// It is not UTF-8, so no request can hold it.
constexpr std::string_view kPrewritten = "\xFF";

void append(const json::value& value, std::string& text) {
  const char* separator = "";
  if (const auto* object = value.if_object()) {
    if (object->size() == 1 && object->begin()->key() == kPrewritten) {
      text += std::string_view(object->begin()->value().as_string());
      return;
    }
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

// Windows PowerShell writes files in UTF-16. A unit that is part of no character becomes U+FFFD.
std::string from_utf16(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw std::system_error(errno, std::generic_category(), encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> closer(converter, iconv_close);
  std::string text((bytes.size() + 1) / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  for (size_t room = text.size(); iconv(converter, &in, &in_left, &out, &room) == static_cast<size_t>(-1);) {
    const size_t skipped = std::min<size_t>(in_left, 2);
    in += skipped;
    in_left -= skipped;
    out += core::kReplacementCharacter.copy(out, room);
    room -= core::kReplacementCharacter.size();
  }
  text.resize(out - text.data());
  return text;
}

bool is_high_half(char32_t unit) { return unit >> 10 == 0x36; }
bool is_low_half(char32_t unit) { return unit >> 10 == 0x37; }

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
    text = recoded = from_utf16(text, text[0] == '\xFE' ? "UTF-16BE" : "UTF-16LE");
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
  valid.reserve(text.size());
  core::append_repaired_utf8(text, valid);
  return valid;
}

json::value prewritten(const json::value& value) {
  std::string text;
  append(value, text);
  json::object holder(1);
  holder.emplace(kPrewritten, text);
  return holder;
}

}  // namespace tf::host
