#include "host/api/body.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr size_t kMaxTextBytes = size_t{32} << 20;
constexpr size_t kLargeTextBytes = size_t{256} << 10;

// Leaves out the strings that may be media: data URLs, and the `data` of Anthropic's images.
bool seems_to_pass(std::string_view body, size_t limit) {
  constexpr std::string_view kData = "\"data";
  size_t text_bytes = body.size();
  for (size_t at = 0; text_bytes > limit && (at = body.find(kData, at)) != std::string_view::npos;) {
    const bool is_in_a_string = at > 0 && body[at - 1] == '\\';
    at += kData.size();
    if (is_in_a_string) continue;
    const bool is_key = body.substr(at).starts_with('"');
    if (is_key) at = std::min(body.find_first_not_of(": \t\r\n", at + 1), body.size());
    if (!body.substr(at).starts_with(is_key ? '"' : ':')) continue;
    const size_t end = std::min(body.find('"', at + 1), body.size());
    text_bytes -= end - std::exchange(at, end);
  }
  return text_bytes > limit;
}

[[noreturn]] void refuse_text() {
  throw http::StatusError(
      413,
      fmt::format("the request's body is larger than {} MiB, not counting its images and videos", kMaxTextBytes >> 20));
}

// Beyond the text of its strings.
size_t bytes_of(const json::value& value) {
  size_t bytes = 0;
  if (const json::array* array = value.if_array()) {
    for (const json::value& element : *array) bytes += sizeof(element) + bytes_of(element);
  } else if (const json::object* object = value.if_object()) {
    for (const json::key_value_pair& member : *object) bytes += sizeof(member) + bytes_of(member.value());
  }
  return bytes;
}

}  // namespace

bool looks_large(const http::Request& request) { return seems_to_pass(request.body, kLargeTextBytes); }

bool is_large(size_t bytes, const Prompt& prompt) {
  size_t text_bytes = bytes;
  if (const auto* chat = std::get_if<Conversation>(&prompt)) {
    for (const core::Media& media : chat->media) text_bytes -= std::min(text_bytes, media.url.size());
    for (const File& file : chat->files) text_bytes -= std::min(text_bytes, file.url.size());
  }
  if (text_bytes > kMaxTextBytes) refuse_text();
  return text_bytes > kLargeTextBytes;
}

Body parse_body(http::Exchange& exchange) {
  const std::string text = exchange.take_body();
  if (seems_to_pass(text, kMaxTextBytes)) refuse_text();
  Body body{parse_json(text, "the request's body"), text.size(), seems_to_pass(text, kLargeTextBytes)};
  exchange.held().add(bytes_of(body.value));
  exchange.held().check_room();
  return body;
}

}  // namespace tf::host
