#include "host/generation/tools/json_call.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <utility>

namespace tf::host {
namespace {

constexpr std::string_view kOtherWordsForArguments[] = {"parameters", "args", "params", "input"};

// Removes the member, and gives its JSON.
std::optional<std::string> take(Members& members, std::string_view key) {
  const auto found = std::ranges::find(members, key, &Member::key);
  if (found == members.end()) return std::nullopt;
  std::string json = std::move(found->json);
  members.erase(found);
  return json;
}

std::optional<std::string> string_in(std::string_view json) {
  const std::optional<boost::json::value> value = parse_models_json(json);
  if (!value || !value->is_string()) return std::nullopt;
  return std::string(value->get_string());
}

// From the members beside the name. Sets `is_damaged` unless they are an object under "arguments", or absent.
std::optional<Members> arguments_in(Members members, const Signature& tool, bool& is_damaged) {
  const auto is_declared = [&](const Member& one) { return tool.declared.contains(one.key); };
  std::optional<std::string> json = take(members, "arguments");
  if (!json) {
    if (!tool.declared.contains("id")) take(members, "id");
    is_damaged |= !members.empty();
    const bool is_renamed = members.size() == 1 && !is_declared(members[0]) &&
                            std::ranges::count(kOtherWordsForArguments, members[0].key) > 0;
    if (!is_renamed) return members;
    json = std::move(members[0].json);
  }
  is_damaged |= !json->starts_with('{');
  std::optional<Members> arguments = read_members(*json == "null" ? "{}" : string_in(*json).value_or(*json));
  // A brace that came too soon has left an argument outside.
  if (arguments && !tool.is_filled_by(*arguments) && std::ranges::any_of(members, is_declared)) return std::nullopt;
  return arguments;
}

}  // namespace

std::optional<ToolCall> parse_json_call(CallBody body, const Signatures& tools) {
  std::optional<Members> members = read_members(body.text);
  const bool lacks_brace = !members && body.is_closed;
  if (lacks_brace) members = read_members(std::string(body.text) + "}");
  const std::optional<std::string> name = members ? string_in(take(*members, "name").value_or("")) : std::nullopt;
  if (!members || !name || name->empty()) return std::nullopt;

  static const Signature unknown;
  const Signature* offered = tools.find(*name);
  const Signature& tool = offered != nullptr ? *offered : unknown;
  bool is_damaged = body.is_damaged || !parse_models_json(body.text);
  const std::optional<Members> arguments = arguments_in(std::move(*members), tool, is_damaged);
  if (!arguments || (is_damaged && (offered == nullptr || !tool.fits(*arguments)))) return std::nullopt;
  // The brace may be that of an inner object, which has then swallowed the arguments after it.
  const bool ends_in_object = !arguments->empty() && arguments->back().json.starts_with('{');
  if (lacks_brace && ends_in_object && !tool.is_filled_by(*arguments)) return std::nullopt;
  return ToolCall{*name, as_json_object(*arguments)};
}

}  // namespace tf::host
