#include <algorithm>
#include <string>
#include <utility>

#include "host/api/anthropic.h"
#include "host/api/common_fields.h"
#include "host/api/history.h"
#include "host/api/toolbox.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

constexpr Unsupported kUnsupported[] = {{"compaction"},        {"container"},
                                        {"mcp_servers", "[]"}, {"response_format", R"({"type":"text"})"},
                                        {"stop", "[]"},        {"thread"}};

std::string type_of(const Field& block) { return block.is_string() ? "text" : block["type"].string(); }
std::string text_of(const Field& block) { return (block.is_string() ? block : block["text"]).string(); }

// What a hosted tool left in a history that began on another server.
bool is_hosted(const std::string& type) { return type.ends_with("_tool_use") || type.ends_with("_tool_result"); }

// An image, or a document that is a file.
void read_attachment(const Field& block, Turn& turn) {
  const bool is_mcps = !block["source"] && block["data"];  // some clients pass an MCP server's block on as it is
  const Field source = is_mcps ? block : block["source"];
  const std::string kind = is_mcps ? "base64" : source["type"].string();
  if (kind != "base64" && kind != "url") return turn.add_unread(block, "whose source must be base64 or a URL");
  std::string url = kind == "url" ? source["url"].string() : "data:;base64," + source["data"].string();
  if (type_of(block) == "image") return turn.add_media(core::MediaKind::kImage, std::move(url), block);
  turn.add_file({}, std::move(url), block);
}

void read_plain_block(const Field& block, Turn& turn) {
  const std::string type = type_of(block);
  if (type == "text") return turn.role == "system" ? turn.add_paragraph(text_of(block)) : turn.add_text(text_of(block));
  if (type == "image") return read_attachment(block, turn);
  if (type == "tool_reference") return turn.add_paragraph("Now available: " + block["tool_name"].string());
  turn.add_unread(block, "which is not supported there");
}

void read_document(const Field& block, Turn& turn) {
  const Field source = block["source"];
  turn.add_paragraph(block["title"].string_or(""));
  turn.add_paragraph(source.is_string() ? source.string() : block["context"].string_or(""));
  const std::string kind = source.is_string() ? "search" : source["type"].string();
  if (kind != "text" && kind != "content" && kind != "search") return read_attachment(block, turn);
  const Field content = kind == "search" ? block["content"] : source[kind == "text" ? "data" : "content"];
  for (const Field& part : content.parts()) {
    type_of(part) == "text" ? turn.add_paragraph(text_of(part)) : read_plain_block(part, turn);
  }
  turn.add_text("\n\n");
}

void read_block(const Field& block, Turn& turn) {
  const std::string type = type_of(block);
  type == "document" || type == "search_result" ? read_document(block, turn) : read_plain_block(block, turn);
}

void read_result(const Field& block, History& history) {
  Turn& turn = history.add("tool");
  turn.call_id = block["tool_use_id"].string_or("");
  if (block["is_error"].boolean().value_or(false)) turn.add_text("Error: ");
  turn.add_parts(block["content"], read_block);
}

bool is_result(const Field& block) {
  return block.is_object() && block["type"].is_string() && type_of(block) == "tool_result";
}

// Each result is a message of its own, ahead of whatever the user says with them.
void read_user(const Field& content, History& history) {
  const std::vector<Field> blocks = content.parts();
  for (const Field& block : blocks) {
    if (is_result(block)) read_result(block, history);
  }
  if (!blocks.empty() && std::ranges::all_of(blocks, is_result)) return;
  history.add("user").add_parts(content, [](const Field& block, Turn& turn) {
    if (!is_result(block)) read_block(block, turn);
  });
}

void read_assistant_block(const Field& block, Turn& turn) {
  const std::string type = type_of(block);
  if (type == "thinking") {
    const std::string shown = block["thinking"].string_or("");
    append_part(turn.reasoning, shown.empty() ? unseal_reasoning(block["signature"]) : shown);
  } else if (type == "tool_use") {
    turn.add_call(block["id"], read_tool_name(block["name"]), read_arguments(block["input"]));
  } else if (type != "redacted_thinking" && !is_hosted(type)) {
    read_block(block, turn);
  }
}

void read_assistant(const Field& content, History& history) {
  Turn* earlier = history.last("assistant");
  (earlier != nullptr ? *earlier : history.add("assistant")).add_parts(content, read_assistant_block);
}

void read_system(const Field& content, History& history, Toolbox& tools) {
  Turn system{"system"};
  system.add_parts(content, [&tools](const Field& block, Turn& turn) {
    const std::string type = type_of(block);
    if (type == "tool_addition" && block["tool"]["definition"]) {
      tools.add_anthropic(block["tool"]["definition"]);
    } else if (type == "tool_addition" || type == "tool_removal") {
      turn.add_paragraph((type == "tool_removal" ? "No longer available: " : "Now available: ") +
                         block["tool"]["name"].string());
    } else {
      read_block(block, turn);
    }
  });
  if (system.has_content()) history.add("system") = std::move(system);
}

void read_history(const Field& body, Conversation& chat, Toolbox& tools) {
  History history;
  read_system(body["system"], history, tools);
  const Field messages = body["messages"];
  if (messages.array().empty()) messages.refuse("must not be empty");
  for (const Field& message : messages.elements()) {
    const std::string role = message["role"].one_of({"user", "assistant", "system"});
    const Field content = message["content"];
    if (role == "user") read_user(content, history);
    if (role == "assistant") read_assistant(content, history);
    if (role == "system") read_system(content, history, tools);
  }
  history.take_prefill(chat);
  std::move(history).move_into(chat);
}

void read_reasoning(const Field& body, Conversation& chat, Steering& steering) {
  chat.thinks_unasked = false;
  chat.returns_reasoning = true;
  read_thinking(body["thinking"], chat, steering);
  if (const Field effort = body["output_config"]["effort"]) add_effort(effort.one_of(kEfforts), chat.template_kwargs);
}

}  // namespace

ApiCall read_anthropic_message(const Field& body) {
  refuse_unsupported(body, kUnsupported);
  ApiCall call{read_common(body)};
  GenerationRequest& request = call.request;
  read_max_tokens(body, {"max_tokens"}, request);
  request.least_room = 0;  // its clients compact when a reply says that it reached the context's end
  read_stop(body["stop_sequences"], request);
  read_format(body["output_config"]["format"], request);
  read_format(body["output_format"], request);

  Conversation chat = read_template_fields(body);
  read_reasoning(body, chat, request.steering);
  Toolbox tools;
  for (const Field& tool : body["tools"].elements()) tools.add_anthropic(tool);
  read_history(body, chat, tools);
  chat.tools = tools.take_definitions();
  request.tool_choice = tools.read_anthropic_choice(body["tool_choice"]);
  request.prompt = std::move(chat);

  call.stream = body["stream"].boolean().value_or(false);
  const AnthropicStyle style{body["thinking"]["display"].string_or("") == "omitted", request.max_tokens};
  call.make_writer = [style](Outlet outlet) { return make_anthropic_writer(std::move(outlet), style); };
  return call;
}

}  // namespace tf::host
