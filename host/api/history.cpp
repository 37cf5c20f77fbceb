#include "host/api/history.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/media/data_url.h"
#include "core/text/utf8.h"
#include "core/util/ascii.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// Claude Code starts its system prompt with such a line. It changes from request to request, so no prompt would ever
// share a prefix with another.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";
constexpr std::string_view kSeal = "tf-host.1:";

std::string_view without_billing_header(std::string_view text) {
  if (!text.starts_with(kBillingHeader)) return text;
  core::take_until(text, '\n');
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

void end_text(Turn& turn) {
  if (turn.text.empty()) return;
  turn.parts.emplace_back(json::object{{"type", "text"}, {"text", std::exchange(turn.text, {})}});
}

json::object to_message(Turn& turn) {
  json::object message;
  message["role"] = turn.role;
  if (turn.parts.empty()) {
    message["content"] = turn.text;
  } else {
    end_text(turn);
    message["content"] = std::move(turn.parts);
  }
  if (!turn.name.empty()) message["name"] = turn.name;
  if (!turn.call_id.empty()) message["tool_call_id"] = turn.call_id;
  if (!turn.reasoning.empty()) message["reasoning_content"] = turn.reasoning;
  if (!turn.calls.empty()) message["tool_calls"] = std::move(turn.calls);
  return message;
}

}  // namespace

void append_part(std::string& text, std::string_view more) {
  const bool would_glue = !text.empty() && !more.empty() && !core::is_white_space(core::last_character(text).code) &&
                          !core::is_white_space(core::first_character(more).code);
  text.append(would_glue ? "\n" : "").append(more);
}

void Turn::add_text(std::string_view more) {
  append_part(text, role == "system" ? without_billing_header(more) : more);
}

void Turn::add_paragraph(std::string_view more) {
  if (!text.empty() && !more.empty() && !text.ends_with("\n\n")) text += "\n\n";
  add_text(more);
}

void Turn::add_media(core::MediaKind kind, std::string url, const Field& part) {
  if (role != "user" && role != "tool") {
    part.refuse("has type \"" + part["type"].string() + "\", which only a user's or a tool's message may hold");
  }
  media.push_back({kind, std::move(url), part.name()});
  end_text(*this);
  parts.emplace_back(json::object{{"type", core::name_of(kind)}});
}

void Turn::add_call(const Field& id, const std::string& tool, json::object arguments) {
  json::object call;
  if (id) call["id"] = id.string();
  call["type"] = "function";
  json::object& function = call["function"].emplace_object();
  function["name"] = tool;
  function["arguments"] = std::move(arguments);
  calls.emplace_back(std::move(call));
}

bool History::take_prefill(Conversation& chat) {
  Turn* turn = last("assistant");
  if (turn == nullptr || !turn->calls.empty() || turns_.size() == 1) return false;
  chat.prefill = std::move(turn->text);
  turns_.pop_back();
  return true;
}

void History::move_into(Conversation& chat) && {
  join_leading_systems();
  order_results();
  for (Turn& turn : turns_) {
    chat.messages.emplace_back(to_message(turn));
    std::ranges::move(turn.media, std::back_inserter(chat.media));
  }
}

void History::join_leading_systems() {
  size_t count = 1;
  for (; count < turns_.size() && turns_[0].role == "system" && turns_[count].role == "system"; ++count) {
    turns_[0].add_paragraph(turns_[count].text);
  }
  if (count > 1) turns_.erase(turns_.begin() + 1, turns_.begin() + static_cast<ptrdiff_t>(count));
}

void History::order_results() {
  for (auto turn = turns_.begin(); turn != turns_.end(); ++turn) {
    if (turn->calls.size() < 2) continue;
    std::map<std::string_view, size_t> places;
    for (const json::value& call : turn->calls) {
      if (const json::value* id = call.as_object().if_contains("id")) places.emplace(id->as_string(), places.size());
    }
    const auto end = std::find_if(turn + 1, turns_.end(), [](const Turn& later) { return later.role != "tool"; });
    std::ranges::stable_sort(turn + 1, end, {}, [&places](const Turn& result) {
      const auto place = places.find(result.call_id);
      return place != places.end() ? place->second : places.size();
    });
  }
}

std::string read_role(const Field& field) {
  const std::string role = field.one_of({"system", "developer", "user", "assistant", "tool"});
  return role == "developer" ? "system" : role;
}

json::object read_arguments(const Field& arguments) {
  if (!arguments) return {};
  if (!arguments.is_string()) return arguments.object();
  const std::string text = arguments.string();
  if (core::trim_ascii(text).empty()) return {};
  json::value parsed = parse_json(text, arguments.name());
  if (parsed.is_null()) return {};
  if (!parsed.is_object()) arguments.refuse("must hold a JSON object");
  return std::move(parsed.get_object());
}

std::string seal_reasoning(std::string_view reasoning) { return std::string(kSeal) + core::encode_base64(reasoning); }

std::string unseal_reasoning(const Field& sealed) {
  const std::string text = sealed.string_or("");
  if (!text.starts_with(kSeal) || text == kSeal) return {};
  return core::naming(sealed.name(), [&] {
    std::string reasoning = core::decode_base64(std::string_view(text).substr(kSeal.size()));
    core::require_utf8(reasoning);
    return reasoning;
  });
}

}  // namespace tf::host
