#include <algorithm>
#include <string>
#include <utility>

#include "host/api/common_fields.h"
#include "host/api/history.h"
#include "host/api/responses.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr Unsupported kUnsupported[] = {{"background", "false"},
                                        {"context_management", "[]"},
                                        {"conversation"},
                                        {"prompt"},
                                        {"response_format", R"({"type":"text"})"},
                                        {"stop_sequences", "[]"}};
void read_part(const Field& part, Turn& turn) {
  const std::string type = part.is_string() ? "text" : part["type"].string();
  if (type == "input_text" || type == "output_text" || type == "text" || type == "refusal") {
    const std::string text = (part.is_string() ? part : part[type == "refusal" ? "refusal" : "text"]).string();
    return turn.role == "system" ? turn.add_paragraph(text) : turn.add_text(text);
  }
  if (type == "input_image" && part["file_id"]) {
    return turn.add_unread(part, "with a 'file_id', and no files are stored here");
  }
  if (type == "input_image") return turn.add_media(core::MediaKind::kImage, read_url(part["image_url"]), part);
  if (type == "input_video") return turn.add_media(core::MediaKind::kVideo, read_url(part["video_url"]), part);
  if (type == "input_file") return read_file_part(part, part, turn);
  turn.add_unread(part, "and only text, input_image, input_video and input_file are supported");
}

// Those that an item of the input may change.
struct Settings {
  Field effort;
  Field format;
};

// One reply comes back as several items: its reasoning, its text and each of its calls.
class InputReader {
 public:
  InputReader(History& history, Toolbox& tools, Settings& settings)
      : history_(history), tools_(tools), settings_(settings) {}

  // The last item of a request is what it asks about, so a note will not do for it.
  void read(const Field& item, bool is_last) {
    const std::string type = is_item_reference(item.object()) ? "item_reference" : item["type"].string_or("message");
    if (type == "message") return read_message(item);
    if (type == "agent_message") return read_agent_message(item);
    if (type == "configuration_update") return read_update(item);
    if (type == "reasoning") return read_reasoning(item);
    if (type == "function_call") return read_call(item, read_arguments(item["arguments"]));
    if (type == "custom_tool_call") return read_call(item, Toolbox::custom_arguments(item["input"].string_or("")));
    if (type == "function_call_output" || type == "custom_tool_call_output") return read_output(item);
    if (type == "additional_tools" || type == "tool_search_output") {
      for (const Field& tool : item["tools"].elements()) tools_.add_openai(tool);
    } else if (!type.ends_with("_call") && !type.ends_with("_call_output")) {  // those are a hosted tool's
      const std::string cause = type == "item_reference" ? "refers to an item that is not stored"
                                                         : "has type \"" + type + "\", which is not supported";
      if (is_last) item.refuse(cause, kUnsupportedCode);
      history_.add("system").add_text(unread_note("item", "it " + cause));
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
    (role == "assistant" ? open_reply() : history_.add(role)).add_parts(item["content"], read_part);
  }

  void read_agent_message(const Field& item) {
    Turn& turn = history_.add("user");
    turn.is_relayed = true;
    turn.add_text("Message from " + item["author"].string_or("another agent") + ":");
    turn.add_parts(item["content"], read_part);
  }

  void read_update(const Field& item) {
    static const json::value kNoEffort = "none";
    // It stays in the history, so a level that is not known here is passed over.
    const Field effort = item["reasoning"]["effort"];
    if (effort.is_string() && std::ranges::count(kEfforts, effort.string()) > 0) settings_.effort = effort;
    if (effort.is_string() && effort.string() == "disabled") settings_.effort = Field(kNoEffort);
    if (const Field format = item["text"]["format"]) settings_.format = format;
    tools_.update_openai(item["tools"]);
  }

  void read_reasoning(const Field& item) {
    std::string text;
    for (const Field& part : item["content"].elements()) append_part(text, part["text"].string_or(""));
    if (text.empty()) text = unseal_reasoning(item["encrypted_content"]);
    if (text.empty()) {
      for (const Field& part : item["summary"].elements()) append_part(text, part["text"].string_or(""));
    }
    if (!text.empty()) append_part(open_reply().reasoning, text);
  }

  void read_call(const Field& item, json::object arguments) {
    Turn* reply = history_.last("assistant");
    const std::string name = Toolbox::flat_name(item["namespace"].string_or(""), read_tool_name(item["name"]));
    (reply != nullptr ? *reply : history_.add("assistant")).add_call(item["call_id"], name, std::move(arguments));
  }

  void read_output(const Field& item) {
    Turn& turn = history_.add("tool");
    turn.call_id = item["call_id"].string_or("");
    turn.add_parts(item["output"], read_part);
  }

  History& history_;
  Toolbox& tools_;
  Settings& settings_;
};

Conversation read_conversation(const Field& body, Toolbox& tools, Settings& settings) {
  Conversation chat = read_template_fields(body);
  chat.returns_reasoning = true;
  for (const Field& tool : body["tools"].elements()) tools.add_openai(tool);
  History history;
  if (const std::string text = body["instructions"].string_or(""); !text.empty()) history.add("system").add_text(text);
  InputReader reader(history, tools, settings);
  const std::vector<Field> earlier = body["previous_items"].elements();
  for (const Field& item : earlier) reader.read(item, false);
  if (const Field input = body["input"]; input.is_string()) {
    history.add("user").add_text(input.string());
  } else {
    if (earlier.empty() && input.array().empty()) input.refuse("must not be empty");
    const std::vector<Field> items = input.elements();
    for (const Field& item : items) reader.read(item, &item == &items.back());
  }
  read_effort(settings.effort, chat);
  std::move(history).move_into(chat);
  chat.tools = tools.take_definitions();
  return chat;
}

json::object repeated_settings(const Field& body) {
  json::object settings{{"instructions", nullptr},     {"max_output_tokens", nullptr}, {"metadata", json::object()},
                        {"parallel_tool_calls", true}, {"reasoning", nullptr},         {"text", nullptr},
                        {"tool_choice", "auto"},       {"tools", json::array()},       {"top_logprobs", 0}};
  settings["previous_response_id"] = nullptr;
  settings["text"].emplace_object()["format"].emplace_object()["type"] = "text";
  for (auto& setting : settings) {
    if (const Field given = body[setting.key()]) setting.value() = given.value();
  }
  return settings;
}

}  // namespace

bool is_item_reference(const json::object& item) {
  const json::value* id = item.if_contains("id");
  const json::value* type = item.if_contains("type");
  if (id == nullptr || !id->is_string()) return false;
  return type != nullptr && !type->is_null() ? *type == "item_reference" : !item.contains("role");
}

ApiCall read_response(const Field& body, KeepResponse keep) {
  refuse_unsupported(body, kUnsupported);
  ApiCall call{read_common(body)};
  GenerationRequest& request = call.request;
  read_max_tokens(body, {"max_output_tokens"}, request);
  read_stop(body["stop"], request);
  ResponsesStyle style;
  style.keep = std::move(keep);
  Settings settings{body["reasoning"]["effort"], body["text"]["format"]};
  request.prompt = read_conversation(body, style.tools, settings);
  read_format(settings.format, request);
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
