#include "host/generation/tools/call_dialect.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/util/ascii.h"
#include "host/generation/tools/json_call.h"
#include "host/generation/tools/xml_call.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr CallDialect kDialects[] = {
    {"xml", "<tool_call>", "</tool_call>", true,
     [](std::string_view tool) { return std::string("\n<function=").append(tool) + ">\n"; }},
    {"json", "<tool_call>", "</tool_call>", false,
     [](std::string_view tool) { return "\n{\"name\": " + json::serialize(json::string_view(tool)) + ","; }},
};

}  // namespace

std::optional<ToolCall> CallDialect::parse(CallBody body, const Signatures& tools) const {
  const bool is_json = is_json_body(body.text);
  body.is_damaged |= is_json == has_bare_values;
  return is_json ? parse_json_call(body, tools) : parse_xml_call(body, tools);
}

bool is_json_body(std::string_view text) { return core::trim_ascii(text).starts_with('{'); }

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
