#include "host/api/history.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/media/data_url.h"
#include "core/media/format.h"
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

// By the first bytes of a data URL's file.
core::FileFormat format_in(std::string_view url) {
  constexpr size_t kEnoughDigits = 64;
  if (!core::is_data_url(url)) return {};
  try {
    return core::recognise_format(core::decode_data_url(url.substr(0, url.find(',') + 1 + kEnoughDigits)).front());
  } catch (const core::InputError&) {
    return {};  // whoever reads it all will say why
  }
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

void Turn::add_text(std::string_view more) {
  append_part(text, role == "system" ? without_billing_header(more) : more);
}

void Turn::add_paragraph(std::string_view more) {
  if (!text.empty() && !more.empty() && !text.ends_with("\n\n")) text += "\n\n";
  add_text(more);
}

bool Turn::takes_attachment(const Field& part) {
  if (role == "user" || role == "tool") return true;
  add_unread(part, "which only a user's or a tool's message may hold");
  return false;
}

void Turn::add_attachment_part(std::string_view type) {
  end_text(*this);
  parts.emplace_back(json::object{{"type", type}});
}

void Turn::add_media(core::MediaKind kind, std::string url, const Field& part) {
  // Gateways send a PDF as an image.
  if (format_in(url).kind == core::FileKind::kPdf) return add_file({}, std::move(url), part);
  if (!takes_attachment(part)) return;
  media.push_back({kind, std::move(url), part.name()});
  add_attachment_part(core::name_of(kind));
}

void Turn::add_file(const std::string& title, std::string url, const Field& part) {
  add_paragraph(title);
  // A text may well start as a BMP does, with "BM".
  if (const core::FileFormat format = format_in(url); format.is_picture() && format.kind != core::FileKind::kBmp) {
    return add_media(core::MediaKind::kImage, std::move(url), part);
  }
  if (!takes_attachment(part)) return;
  files.push_back({std::move(url), part.name()});
  add_attachment_part("file");
}

void Turn::add_unread(const Field& part, const std::string& complaint) {
  const std::string cause = "has type \"" + part["type"].string_or("") + "\", " + complaint;
  if (!unread) unread.emplace(part.name() + " " + cause, kUnsupportedCode);
  add_text(unread_note("part", "it " + cause));
}

void Turn::add_parts(const Field& content, const std::function<void(const Field& part, Turn& turn)>& read) {
  const bool is_result = role == "tool";
  const bool is_one = is_result && content && !content.is_array();
  for (const Field& part : is_one ? std::vector{content} : content.parts()) {
    if (is_result && !part.is_string() && !(part.is_object() && part["type"].is_string())) {
      add_text(part ? to_json_text(part.value()) : "null");
      continue;
    }
    try {
      read(part, *this);
    } catch (const core::InputError& error) {
      if (!unread) unread = error;
      add_text(unread_note("part", error.what()));
    }
  }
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
  if (turn->unread) throw core::InputError(*turn->unread);
  chat.prefill = std::move(turn->text);
  turns_.pop_back();
  return true;
}

void History::move_into(Conversation& chat) && {
  for (const Turn& turn : turns_) {
    if (turn.role != "system") break;
    if (turn.unread) throw core::InputError(*turn.unread);
  }
  join_leading_systems();
  order_results();
  chat.fresh_message = find_fresh();
  if (chat.fresh_message) {
    if (const auto& unread = turns_[*chat.fresh_message].unread) throw core::InputError(*unread);
  }
  chat.messages.reserve(chat.messages.size() + turns_.size());
  // A turn takes more room than its message, so each makes way for the next.
  for (; !turns_.empty(); turns_.pop_front()) {
    Turn& turn = turns_.front();
    chat.messages.emplace_back(to_message(turn));
    std::ranges::move(turn.media, std::back_inserter(chat.media));
    std::ranges::move(turn.files, std::back_inserter(chat.files));
  }
}

// Only the last of a user's messages: a client keeps the one that was refused, and sends another after it.
std::optional<size_t> History::find_fresh() const {
  const auto last =
      std::find_if(turns_.rbegin(), turns_.rend(), [](const Turn& turn) { return turn.role != "system"; });
  if (last == turns_.rend() || last->role != "user" || last->is_relayed) return std::nullopt;
  return turns_.rend() - last - 1;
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

void read_file_part(const Field& part, const Field& file, Turn& turn) {
  const Field data = file["file_data"];
  if (!data && !file["file_url"]) return turn.add_unread(part, "with no 'file_data', and no files are stored here");
  std::string url = (data ? data : file["file_url"]).string();
  if (data && !core::is_data_url(url)) url.insert(0, "data:;base64,");
  turn.add_file(file["filename"].string_or(""), std::move(url), part);
}

std::string read_url(const Field& field) { return field.is_string() ? field.string() : field["url"].string(); }

std::string read_role(const Field& field) {
  const std::string role = field.one_of({"system", "developer", "user", "assistant", "tool", "function"});
  if (role == "function") return "tool";
  return role == "developer" ? "system" : role;
}

json::object read_arguments(const Field& arguments) {
  if (!arguments) return {};
  if (arguments.is_object()) return arguments.object();
  const std::string text = arguments.is_string() ? arguments.string() : to_json_text(arguments.value());
  json::object malformed;
  malformed["malformed_arguments"] = text;
  try {
    json::value parsed = core::trim_ascii(text).empty() ? json::value() : parse_json(text, arguments.name());
    if (parsed.is_null()) return {};
    return std::move(parsed.is_object() ? parsed.get_object() : malformed);
  } catch (const core::InputError&) {
    return malformed;
  }
}

std::string seal_reasoning(std::string_view reasoning) { return std::string(kSeal) + core::encode_base64(reasoning); }

std::string unseal_reasoning(const Field& sealed) {
  const std::string text = sealed.string_or("");
  if (!text.starts_with(kSeal) || text == kSeal) return {};
  try {
    std::string reasoning = core::decode_base64(std::string_view(text).substr(kSeal.size()));
    core::require_utf8(reasoning);
    return reasoning;
  } catch (const core::InputError&) {
    return {};
  }
}

}  // namespace tf::host
