#include "host/api/json_text.h"

#include <fmt/core.h>

#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>

#include "core/error.h"
#include "core/text/utf8.h"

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

}  // namespace

json::value parse_json(std::string_view text, std::string_view what) {
  json::parse_options options;
  options.max_depth = kMaxDepth;
  json::parser parser({}, options);
  boost::system::error_code error;
  const size_t used = parser.write(text, error);
  if (error) throw core::InputError(fmt::format("{} is not valid JSON: {} at byte {}", what, error.message(), used));
  return parser.release();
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
