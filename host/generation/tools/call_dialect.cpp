#include "host/generation/tools/call_dialect.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/util/ascii.h"
#include "host/generation/tools/argument_types.h"

namespace tf::host {
namespace {

namespace json = boost::json;
using core::trim_ascii;

constexpr std::string_view kFunction = "<function=";
constexpr std::string_view kFunctionEnd = "</function>";
constexpr std::string_view kParameter = "<parameter=";
constexpr std::string_view kParameterEnd = "</parameter>";

// Removes `tag`, a name and ">" from the front of `text`, and returns the name. Empty if they are not there.
std::string_view take_name(std::string_view& text, std::string_view tag) {
  const size_t end = text.find_first_of("<>\n", tag.size());
  if (!text.starts_with(tag) || end == std::string_view::npos || text[end] != '>') return {};
  const std::string_view name = text.substr(tag.size(), end - tag.size());
  text.remove_prefix(end + 1);
  return trim_ascii(name);
}

// Nothing is escaped in a value, so its end tag counts only where the next parameter or nothing follows.
std::optional<std::string_view> take_value(std::string_view& text) {
  for (size_t end = text.find(kParameterEnd); end != std::string_view::npos; end = text.find(kParameterEnd, end + 1)) {
    const std::string_view rest = trim_ascii(text.substr(end + kParameterEnd.size()));
    if (!rest.empty() && !rest.starts_with(kParameter)) continue;
    std::string_view value = text.substr(0, end);
    if (value.starts_with('\n')) value.remove_prefix(1);
    if (value.ends_with('\n')) value.remove_suffix(1);
    text = rest;
    return value;
  }
  return std::nullopt;
}

const json::value& parameters_of(const json::array& tools, std::string_view name) {
  static const json::value none;
  for (const json::value& tool : tools) {
    const json::object& function = tool.at("function").as_object();
    if (function.at("name").as_string() == name && function.contains("parameters")) return function.at("parameters");
  }
  return none;
}

std::optional<ToolCall> parse_xml(std::string_view body, const json::array& tools) {
  body = trim_ascii(body);
  const std::string_view name = take_name(body, kFunction);
  if (name.empty() || !body.ends_with(kFunctionEnd)) return std::nullopt;
  body = trim_ascii(body.substr(0, body.size() - kFunctionEnd.size()));
  json::object texts;  // of a repeated key, the last
  while (!body.empty()) {
    const std::string_view key = take_name(body, kParameter);
    const std::optional<std::string_view> value = take_value(body);
    if (key.empty() || !value) return std::nullopt;
    texts[key] = json::string_view(*value);
  }
  const json::value& parameters = parameters_of(tools, name);
  std::string arguments;
  for (const auto& member : texts) {
    arguments.append(arguments.empty() ? "" : ",").append(json::serialize(member.key())) += ':';
    arguments += typed_argument(parameters, member.key(), member.value().get_string());
  }
  return ToolCall{std::string(name), "{" + arguments + "}"};
}

bool is_in_xml_argument(std::string_view body) {
  body = trim_ascii(body);
  return !body.ends_with(kFunctionEnd) && !body.ends_with(kParameterEnd) &&
         body.find(kParameter) != std::string_view::npos;
}

std::optional<ToolCall> parse_json_call(std::string_view body, const json::array& /*tools*/) {
  const std::optional<json::value> call = parse_models_json(body);
  if (!call || !call->is_object()) return std::nullopt;
  const json::value* name = call->get_object().if_contains("name");
  const json::value* arguments = call->get_object().if_contains("arguments");
  if (name == nullptr || !name->is_string() || name->get_string().empty()) return std::nullopt;
  if (arguments != nullptr && !arguments->is_object()) return std::nullopt;
  ToolCall parsed{std::string(name->get_string()), arguments != nullptr ? json::serialize(*arguments) : "{}"};
  if (!parse_models_json(parsed.arguments)) return std::nullopt;  // a number beyond a double's range
  return parsed;
}

constexpr CallDialect kDialects[] = {
    {"xml", "<tool_call>", "</tool_call>", kFunction, true,
     [](std::string_view tool) { return "\n" + std::string(kFunction).append(tool) + ">\n"; }, is_in_xml_argument,
     parse_xml},
    {"json", "<tool_call>", "</tool_call>", "{", false,
     [](std::string_view tool) { return "\n{\"name\": " + json::serialize(json::string_view(tool)) + ","; },
     [](std::string_view body) { return !trim_ascii(body).ends_with('}'); }, parse_json_call},
};

}  // namespace

json::value parse_arguments(const ToolCall& call) {
  json::parse_options options;
  options.max_depth = kMostJsonDepth + 1;
  return json::parse(call.arguments, {}, options);
}

const CallDialect* find_call_dialect(std::string_view name) {
  const CallDialect* found = std::ranges::find(kDialects, name, &CallDialect::name);
  return found == std::end(kDialects) ? nullptr : found;
}

}  // namespace tf::host
