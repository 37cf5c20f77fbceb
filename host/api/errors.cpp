#include "host/api/errors.h"

#include <fmt/core.h>

#include <utility>

#include "host/api/json_text.h"
#include "host/generation/request/overflow.h"

namespace tf::host {
namespace {

namespace json = boost::json;

bool is_anthropic(std::string_view path) { return path.starts_with("/v1/messages"); }

const char* anthropic_type(int status) {
  constexpr std::pair<int, const char*> kTypes[] = {{401, "authentication_error"}, {403, "permission_error"},
                                                    {404, "not_found_error"},      {413, "request_too_large"},
                                                    {429, "rate_limit_error"},     {503, "overloaded_error"}};
  for (const auto& [known, type] : kTypes) {
    if (status == known) return type;
  }
  return status >= 500 ? "api_error" : "invalid_request_error";
}

}  // namespace

http::Response openai_error(int status, const std::string& message, const std::string& code) {
  json::object error{{"message", message},
                     {"type", status >= 500 ? "server_error" : "invalid_request_error"},
                     {"param", nullptr},
                     {"code", nullptr}};
  if (status == 429) error["type"] = "rate_limit_error";
  if (!code.empty()) error["code"] = code;
  json::object body;
  body["error"] = std::move(error);
  return {.status = status, .body = to_json_text(std::move(body))};
}

http::Response anthropic_error(int status, const std::string& message) {
  json::object body{{"type", "error"}, {"error", {{"type", anthropic_type(status)}, {"message", message}}}};
  return {.status = status, .body = to_json_text(std::move(body))};
}

http::Response error_response(std::string_view path, int status, const std::string& message, const std::string& code) {
  return is_anthropic(path) ? anthropic_error(status, message) : openai_error(status, message, code);
}

std::string word_error(std::string_view path, const core::InputError& error) {
  if (error.code() != kOverflowCode) return error.what();
  const auto* counts = dynamic_cast<const Overflow*>(&error);
  if (is_anthropic(path)) {
    if (counts == nullptr) return fmt::format("prompt is too long: {}", error.what());
    return fmt::format("prompt is too long: {} tokens > {} maximum{}", counts->prompt_tokens, counts->context - 1,
                       counts->is_whole_count ? "" : " (counting stopped there)");
  }
  if (counts == nullptr || path.starts_with("/v1/responses")) {
    return fmt::format("Your input exceeds the context window of this model: {}.", error.what());
  }
  return fmt::format(
      "This model's maximum context length is {} tokens. However, {}. Please reduce the length of the {}.",
      counts->context, error.what(), path == "/v1/completions" ? "prompt" : "messages");
}

}  // namespace tf::host
