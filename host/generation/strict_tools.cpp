#include "host/generation/strict_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/grammar/schema.h"
#include "host/generation/argument_types.h"
#include "host/generation/call_position.h"

namespace tf::host {
namespace {

namespace json = boost::json;
namespace grammar = core::grammar;

// A request's tools may take as long to compile as this many answers' schemas.
constexpr size_t kBudgets = 8;

grammar::Grammar compile_arguments(const json::object& function, grammar::Budget& budget) {
  const json::value* given = function.if_contains("parameters");
  json::object schema = given != nullptr ? given->as_object() : json::object();
  if (schema.empty()) schema["properties"].emplace_object();
  schema.emplace("type", "object");
  const std::string subject = "the schema of the strict tool " + json::serialize(function.at("name"));
  grammar::Grammar compiled = grammar::compile_schema(json::value(std::move(schema)), subject, budget);
  if (!grammar::Position(compiled).push('{')) {
    throw core::InputError(fmt::format("{} is refused: it allows no object", subject), "unsupported_schema");
  }
  return compiled;
}

}  // namespace

StrictTools::StrictTools(const CallDialect& dialect, const json::array& tools, const std::set<std::string>& strict)
    : dialect_(&dialect) {
  grammar::Budget budget(kBudgets);
  for (const json::value& definition : tools) {
    const json::object& function = definition.at("function").as_object();
    const std::string name(function.at("name").as_string());
    tools_.push_back({name, dialect.start(name), std::nullopt});
    if (strict.contains(name)) tools_.back().arguments = compile_arguments(function, budget);
  }
  std::ranges::sort(tools_, {}, &Tool::start);
}

std::optional<ToolCall> StrictTools::parse(std::string_view body, const json::array& tools) const {
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& one) { return body.starts_with(one.start); });
  if (tool == tools_.end() || !tool->arguments || !dialect_->has_bare_values) return dialect_->parse(body, tools);
  CallPosition position(*this);
  std::string arguments;
  for (const char byte : body) {
    if (!position.push(static_cast<uint8_t>(byte))) return std::nullopt;
    const std::optional<BareArgument>& argument = position.just_ended();
    if (!argument) continue;
    const json::string_view key = argument->key.of(body);
    const json::string_view value = argument->value.of(body);
    arguments.append(arguments.empty() ? "" : ",").append(json::serialize(key)) += ':';
    arguments += argument->is_text ? json::serialize(value) : std::string(as_json_literal(value));
  }
  ToolCall call{tool->name, "{" + arguments + "}"};
  if (!position.may_end() || !parse_models_json(call.arguments)) return std::nullopt;
  return call;
}

}  // namespace tf::host
