#include "host/generation/tools/call_dialect.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/text/call_dialects.h"
#include "core/util/ascii.h"
#include "host/generation/tools/json_call.h"
#include "host/generation/tools/xml_call.h"

namespace tf::host {
namespace {

namespace json = boost::json;

struct BodySyntax {
  std::string_view name;
  bool has_bare_values;
  std::string (*start)(std::string_view tool);
};

constexpr BodySyntax kBodies[] = {
    {"xml", true, [](std::string_view tool) { return std::string("\n<function=").append(tool) + ">\n"; }},
    {"json", false,
     [](std::string_view tool) { return "\n{\"name\": " + json::serialize(json::string_view(tool)) + ","; }},
};
static_assert(std::ranges::equal(kBodies, core::kCallDialects, {}, &BodySyntax::name));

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

std::shared_ptr<const CallDialect> find_call_dialect(std::string_view name, std::string_view open,
                                                     std::string_view close) {
  const BodySyntax* body = std::ranges::find(kBodies, name, &BodySyntax::name);
  if (body == std::end(kBodies)) return nullptr;
  return std::make_shared<const CallDialect>(CallDialect{std::string(open.empty() ? kUsualCallOpen : open),
                                                         std::string(close.empty() ? kUsualCallClose : close),
                                                         body->has_bare_values, body->start});
}

}  // namespace tf::host
