#include "host/generation/tools/strict_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/text/grammar/schema.h"
#include "host/generation/tools/argument_types.h"
#include "host/generation/tools/call_position.h"

namespace tf::host {
namespace {

namespace json = boost::json;
namespace grammar = core::grammar;

constexpr size_t kMostSteps = 8 * grammar::Budget::kSteps;  // for all of a request's tools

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

// Nothing unless the body is a whole call to a strict tool.
std::optional<std::string> read_arguments(CallPosition position, std::string_view body, bool has_bare_values) {
  std::string arguments;
  for (const char byte : body) {
    if (!position.push(static_cast<uint8_t>(byte))) return std::nullopt;
    const std::optional<Argument>& argument = position.just_ended();
    if (!argument) continue;
    const json::string_view key = argument->key.of(body);
    const json::string_view value = argument->value.of(body);
    if (has_bare_values) arguments.append(arguments.empty() ? "" : ",").append(json::serialize(key)) += ':';
    arguments += argument->is_text ? json::serialize(value) : std::string(as_json_literal(value));
  }
  if (!position.may_end()) return std::nullopt;
  return has_bare_values ? "{" + arguments + "}" : arguments;
}

}  // namespace

StrictTools::StrictTools(const CallDialect& dialect, const json::array& tools, const std::set<std::string>& strict)
    : dialect_(&dialect) {
  size_t spent = 0;
  for (const json::value& definition : tools) {
    const json::object& function = definition.at("function").as_object();
    const std::string name(function.at("name").as_string());
    tools_.push_back({name, dialect.start(name), std::nullopt});
    if (!strict.contains(name)) continue;
    grammar::Budget budget;
    tools_.back().arguments = compile_arguments(function, budget);
    if ((spent += budget.spent()) > kMostSteps) {
      throw core::InputError("the strict tools' schemas are too intricate to enforce together", "unsupported_schema");
    }
  }
  std::ranges::sort(tools_, {}, &Tool::start);
}

std::optional<ToolCall> StrictTools::parse(std::string_view body, const json::array& tools) const {
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& one) { return body.starts_with(one.start); });
  if (tool != tools_.end() && tool->arguments) {
    std::optional<std::string> arguments = read_arguments(CallPosition(*this), body, dialect_->has_bare_values);
    if (!arguments) return std::nullopt;
    return ToolCall{tool->name, std::move(*arguments)};
  }
  std::optional<ToolCall> call = dialect_->parse(body, tools);
  // A body that begins as a free tool's may go on to name another.
  const auto is_named = [&](const Tool& one) { return one.arguments && call && one.name == call->name; };
  return std::ranges::any_of(tools_, is_named) ? std::nullopt : call;
}

}  // namespace tf::host
