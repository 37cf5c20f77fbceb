#include "host/api/openai_messages.h"

#include <string>
#include <utility>

#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

std::string read_role(const Field& field) {
  std::string role = field.string();
  if (role == "developer") return "system";
  if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
    field.refuse("must be system, developer, user, assistant or tool, not \"" + role + "\"");
  }
  return role;
}

// As {"url": ...}, or the URL alone.
std::string read_url(const Field& field) { return field.is_string() ? field.string() : field["url"].string(); }

// Neighbouring texts are joined, so content without media is a string.
json::value read_content(const Field& content, const std::string& role, std::vector<core::Media>& media) {
  if (content.is_string()) return json::string(content.string());
  if (content && !content.is_array()) content.refuse("must be a string or an array of parts");
  json::array parts;
  std::string text;
  const auto end_text = [&] {
    if (!text.empty()) parts.emplace_back(json::object{{"type", "text"}, {"text", std::exchange(text, {})}});
  };
  for (const Field& part : content.elements()) {
    const std::string type = part["type"].string();
    if (type == "text") {
      text += part["text"].string();
      continue;
    }
    if (type != "image_url" && type != "video_url") {
      part.refuse("has type \"" + type + "\"; only text, image_url and video_url are supported",
                  "unsupported_parameter");
    }
    if (role != "user" && role != "tool") {
      part.refuse("has type \"" + type + "\", which only a user's or a tool's message may hold");
    }
    const core::MediaKind kind = type == "image_url" ? core::MediaKind::kImage : core::MediaKind::kVideo;
    media.push_back({kind, read_url(part[type]), part.name()});
    end_text();
    parts.emplace_back(json::object{{"type", core::name_of(kind)}});
  }
  if (parts.empty()) return json::string(text);
  end_text();
  return parts;
}

json::object read_arguments(const Field& arguments) {
  if (!arguments) return {};
  if (!arguments.is_string()) return arguments.object();
  const std::string text = arguments.string();
  if (text.empty()) return {};
  json::value parsed = parse_json(text, arguments.name());
  if (!parsed.is_object()) arguments.refuse("must hold a JSON object");
  return std::move(parsed.get_object());
}

json::object read_tool_call(const Field& field) {
  json::object call;
  if (const Field id = field["id"]) call["id"] = id.string();
  call["type"] = "function";
  const Field function = field["function"];
  json::object& target = call["function"].emplace_object();
  target["name"] = function["name"].string();
  target["arguments"] = read_arguments(function["arguments"]);
  return call;
}

json::object read_message(const Field& field, std::vector<core::Media>& media) {
  json::object message;
  const std::string role = read_role(field["role"]);
  message["role"] = role;
  message["content"] = read_content(field["content"], role, media);
  for (const char* key : {"name", "tool_call_id"}) {
    if (const Field text = field[key]) message[key] = text.string();
  }
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (const Field text = field[key]; text && !text.string().empty()) message["reasoning_content"] = text.string();
  }
  json::array calls;
  for (const Field& call : field["tool_calls"].elements()) calls.emplace_back(read_tool_call(call));
  if (!calls.empty()) message["tool_calls"] = std::move(calls);
  return message;
}

const json::object& read_tool(const Field& tool) {
  if (const Field type = tool["type"]; type && type.string() != "function") {
    tool.refuse("has type \"" + type.string() + "\"; only functions are supported", "unsupported_parameter");
  }
  if (const Field name = tool["function"]["name"]; name.string().empty()) name.refuse("must not be empty");
  return tool.object();
}

}  // namespace

Conversation read_conversation(const Field& body) {
  Conversation chat;
  const Field messages = body["messages"];
  if (messages.array().empty()) messages.refuse("must not be empty");
  for (const Field& message : messages.elements()) chat.messages.emplace_back(read_message(message, chat.media));
  for (const Field& tool : body["tools"].elements()) chat.tools.emplace_back(read_tool(tool));
  if (const Field kwargs = body["chat_template_kwargs"]) {
    for (const auto& member : kwargs.object()) {
      if (!member.value().is_null()) chat.template_kwargs.insert(member);
    }
    kwargs["enable_thinking"].boolean();  // a template would take "false" for true
  }
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true);
  return chat;
}

}  // namespace tf::host
