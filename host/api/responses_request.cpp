#include <string>
#include <utility>

#include "host/api/common_fields.h"
#include "host/api/history.h"
#include "host/api/responses.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr Unsupported kUnsupported[] = {{"background", "false"},
                                        {"context_management", "[]"},
                                        {"prompt"},
                                        {"response_format", R"({"type":"text"})"},
                                        {"stop_sequences", "[]"}};
constexpr const char* kStateless = "needs a stored response, and none is kept; send the whole history as 'input'";

void read_parts(const Field& content, Turn& turn) {
  for (const Field& part : content.parts()) {
    const std::string type = part.is_string() ? "text" : part["type"].string();
    if (type == "input_text" || type == "output_text" || type == "text" || type == "refusal") {
      const std::string text = (part.is_string() ? part : part[type == "refusal" ? "refusal" : "text"]).string();
      turn.role == "system" ? turn.add_paragraph(text) : turn.add_text(text);
    } else if (type == "input_image") {
      if (part["file_id"]) part["file_id"].refuse("is not supported; send 'image_url'", kUnsupportedCode);
      turn.add_media(core::MediaKind::kImage, part["image_url"].string(), part);
    } else if (type == "input_video") {
      turn.add_media(core::MediaKind::kVideo, part["video_url"].string(), part);
    } else {
      part.refuse("has type \"" + type + "\"; only text, input_image and input_video are supported", kUnsupportedCode);
    }
  }
}

// One reply comes back as several items: its reasoning, its text and each of its calls.
class InputReader {
 public:
  InputReader(History& history, Toolbox& tools) : history_(history), tools_(tools) {}

  void read(const Field& item) {
    const std::string type = item["type"].string_or(item["role"] || !item["id"] ? "message" : "item_reference");
    if (type == "message") return read_message(item);
    if (type == "reasoning") return read_reasoning(item);
    if (type == "function_call") return read_call(item, read_arguments(item["arguments"]));
    if (type == "custom_tool_call") return read_call(item, Toolbox::custom_arguments(item["input"].string()));
    if (type == "function_call_output" || type == "custom_tool_call_output") return read_output(item);
    if (type == "item_reference") item.refuse(kStateless, kUnsupportedCode);
    if (type == "additional_tools" || type == "tool_search_output") {
      for (const Field& tool : item["tools"].elements()) tools_.add_openai(tool);
    } else if (!type.ends_with("_call") && !type.ends_with("_call_output")) {  // those are a hosted tool's
      item.refuse("has type \"" + type + "\", which is not supported", kUnsupportedCode);
    }
  }

 private:
  // Text that no call follows has ended its reply.
  Turn& open_reply() {
    Turn* reply = history_.last("assistant");
    return reply != nullptr && (!reply->has_content() || !reply->calls.empty()) ? *reply : history_.add("assistant");
  }

  void read_message(const Field& item) {
    const std::string role = read_role(item["role"]);
    read_parts(item["content"], role == "assistant" ? open_reply() : history_.add(role));
  }

  void read_reasoning(const Field& item) {
    std::string text;
    for (const Field& part : item["content"].elements()) append_part(text, part["text"].string());
    if (text.empty()) text = unseal_reasoning(item["encrypted_content"]);
    if (text.empty()) {
      for (const Field& part : item["summary"].elements()) append_part(text, part["text"].string());
    }
    if (!text.empty()) append_part(open_reply().reasoning, text);
  }

  void read_call(const Field& item, json::object arguments) {
    Turn* reply = history_.last("assistant");
    const std::string name = Toolbox::flat_name(item["namespace"].string_or(""), item["name"].string());
    (reply != nullptr ? *reply : history_.add("assistant")).add_call(item["call_id"], name, std::move(arguments));
  }

  void read_output(const Field& item) {
    Turn& turn = history_.add("tool");
    turn.call_id = item["call_id"].string_or("");
    read_parts(item["output"], turn);
  }

  History& history_;
  Toolbox& tools_;
};

Conversation read_conversation(const Field& body, Toolbox& tools) {
  Conversation chat = read_template_fields(body);
  chat.returns_reasoning = true;
  read_effort(body["reasoning"]["effort"], chat);
  for (const Field& tool : body["tools"].elements()) tools.add_openai(tool);
  History history;
  if (const std::string text = body["instructions"].string_or(""); !text.empty()) history.add("system").add_text(text);
  if (const Field input = body["input"]; input.is_string()) {
    history.add("user").add_text(input.string());
  } else {
    if (input.array().empty()) input.refuse("must not be empty");
    InputReader reader(history, tools);
    for (const Field& item : input.elements()) reader.read(item);
  }
  std::move(history).move_into(chat);
  chat.tools = tools.take_definitions();
  return chat;
}

json::object repeated_settings(const Field& body) {
  json::object settings{{"instructions", nullptr},     {"max_output_tokens", nullptr}, {"metadata", json::object()},
                        {"parallel_tool_calls", true}, {"reasoning", nullptr},         {"text", nullptr},
                        {"tool_choice", "auto"},       {"tools", json::array()},       {"top_logprobs", 0}};
  settings["text"].emplace_object()["format"].emplace_object()["type"] = "text";
  for (auto& setting : settings) {
    if (const Field given = body[setting.key()]) setting.value() = given.value();
  }
  return settings;
}

}  // namespace

ApiCall read_response(const Field& body) {
  refuse_unsupported(body, kUnsupported);
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (body[key]) body[key].refuse(kStateless, kUnsupportedCode);
  }
  ApiCall call{read_common(body)};
  GenerationRequest& request = call.request;
  read_max_tokens(body, {"max_output_tokens"}, request);
  read_stop(body["stop"], request);
  read_format(body["text"]["format"], request);
  ResponsesStyle style;
  request.prompt = read_conversation(body, style.tools);
  request.tool_choice = style.tools.read_openai_choice(body);
  const int64_t top = body["top_logprobs"].integer(0, core::kMaxTopLogprobs).value_or(0);
  if (top > 0) request.steering.logprobs = top;
  for (const Field& extra : body["include"].elements()) {
    if (extra.string() == "message.output_text.logprobs") request.steering.logprobs = top;
    if (extra.string() == "reasoning.encrypted_content") style.seals_reasoning = true;
  }
  style.settings = repeated_settings(body);

  call.stream = body["stream"].boolean().value_or(false);
  call.streams_overflow = true;
  call.make_writer = [style = std::move(style)](Outlet outlet) {
    return make_responses_writer(std::move(outlet), style);
  };
  return call;
}

}  // namespace tf::host
