#include "host/generation/tools/strict_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/text/grammar/schema.h"
#include "host/generation/tools/call_position.h"
#include "host/generation/tools/xml_call.h"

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

bool is_valid(const grammar::Grammar& schema, std::string_view arguments) {
  grammar::Position position(schema);
  return position.push(arguments) && position.may_end();
}

// Advances `position` over the body. Nothing if the masks would have barred a byte of it.
std::optional<std::vector<Argument>> find_arguments(CallPosition& position, std::string_view body) {
  std::vector<Argument> arguments;
  for (const char byte : body) {
    if (!position.push(static_cast<uint8_t>(byte))) return std::nullopt;
    if (const std::optional<Argument>& ended = position.just_ended()) arguments.push_back(*ended);
  }
  if (const std::optional<Argument> last = position.unended()) arguments.push_back(*last);
  return arguments;
}

// A misspelled end tag was text to the masks, so it is taken off only if the schema does without it.
std::string join_bare_arguments(const std::vector<Argument>& arguments, std::string_view body,
                                const grammar::Grammar& schema) {
  const auto join = [&](bool repairs) {
    Members members;
    for (const Argument& argument : arguments) {
      const std::string_view key = argument.key.of(body);
      std::string_view value = argument.value.of(body);
      if (repairs && argument.lacks_end_tag) value = without_misspelled_end(key, value).value_or(value);
      members.push_back({std::string(key), argument.is_text ? json::serialize(json::string_view(value))
                                                            : std::string(as_json_literal(value))});
    }
    return as_json_object(members);
  };
  const bool may_repair = std::ranges::any_of(arguments, &Argument::lacks_end_tag);
  return join(may_repair && is_valid(schema, join(true)));
}

}  // namespace

StrictTools::StrictTools(CallDialect dialect, const json::array& tools, const std::set<std::string>& strict)
    : dialect_(std::move(dialect)) {
  size_t spent = 0;
  for (const json::value& definition : tools) {
    const json::object& function = definition.at("function").as_object();
    const std::string name(function.at("name").as_string());
    tools_.push_back({name, dialect_.start(name), std::nullopt});
    if (!strict.contains(name)) continue;
    grammar::Budget budget;
    tools_.back().arguments = compile_arguments(function, budget);
    if ((spent += budget.spent()) > kMostSteps) {
      throw core::InputError("the strict tools' schemas are too intricate to enforce together", "unsupported_schema");
    }
  }
  std::ranges::sort(tools_, {}, &Tool::start);
}

std::optional<ToolCall> StrictTools::parse(CallBody body, const Signatures& tools) const {
  const auto tool = std::ranges::find_if(tools_, [&](const Tool& one) { return body.text.starts_with(one.start); });
  CallPosition position(*this);
  const bool is_strict = tool != tools_.end() && tool->arguments;
  if (const auto arguments = is_strict ? find_arguments(position, body.text) : std::nullopt) {
    if (!position.may_end() || (position.unended() && !body.is_closed)) return std::nullopt;
    return ToolCall{tool->name, dialect_.has_bare_values ? join_bare_arguments(*arguments, body.text, *tool->arguments)
                                                         : std::string(arguments->front().value.of(body.text))};
  }
  // No masks have held a call that lacks its opener, or one that began as a free tool's.
  std::optional<ToolCall> call = dialect_.parse(body, tools);
  const auto rejects = [&](const Tool& one) {
    return one.arguments && call && one.name == call->name && !is_valid(*one.arguments, call->arguments);
  };
  return std::ranges::any_of(tools_, rejects) ? std::nullopt : call;
}

}  // namespace tf::host
