#include "host/api/openai_request.h"

#include <limits>
#include <string>
#include <utility>

#include "host/api/common_fields.h"
#include "host/api/history.h"
#include "host/api/openai_reply.h"

namespace tf::host {
namespace {

constexpr int64_t kMostChoices = 128;

constexpr Unsupported kUnsupported[] = {
    {"audio"},           {"function_call", R"("none")"}, {"functions", "[]"}, {"modalities", R"(["text"])"},
    {"suffix", R"("")"}, {"web_search_options"},
};
constexpr Unsupported kUnsupportedInChat[] = {{"echo", "false"}};
constexpr Unsupported kOtherStops[] = {{"stop_sequences", "[]"}};

void read_part(const Field& part, Turn& turn) {
  if (part.is_string()) return turn.add_text(part.string());
  const std::string type = part["type"].string();
  if (type == "text" || type == "input_text" || type == "output_text") return turn.add_text(part["text"].string());
  if (type == "refusal") return turn.add_text(part["refusal"].string());
  if (type == "image_url") return turn.add_media(core::MediaKind::kImage, read_url(part[type]), part);
  if (type == "video_url") return turn.add_media(core::MediaKind::kVideo, read_url(part[type]), part);
  if (type == "file") return read_file_part(part, part["file"], turn);
  if (turn.role != "assistant" || (type != "thinking" && type != "reasoning")) {
    return turn.add_unread(part, "and only text, image_url, video_url and file are supported");
  }
  append_part(turn.reasoning, (part[type] ? part[type] : part["text"]).string());
}

void read_message(const Field& message, History& history) {
  Turn& turn = history.add(read_role(message["role"]));
  turn.add_parts(message["content"], read_part);
  if (message["audio"]) turn.add_text(unread_note("audio", "the model takes no sound"));
  turn.name = message["name"].string_or("");
  turn.call_id = message["tool_call_id"].string_or("");
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (std::string text = message[key].string_or(""); !text.empty()) turn.reasoning = std::move(text);
  }
  if (const Field call = message["function_call"]) {
    turn.add_call(call["id"], read_tool_name(call["name"]), read_arguments(call["arguments"]));
  }
  for (const Field& call : message["tool_calls"].elements()) {
    if (const Field custom = call["custom"]) {
      turn.add_call(call["id"], read_tool_name(custom["name"]),
                    Toolbox::custom_arguments(custom["input"].string_or("")));
    } else {
      turn.add_call(call["id"], read_tool_name(call["function"]["name"]),
                    read_arguments(call["function"]["arguments"]));
    }
  }
}

// Each provider of chat completions has words of its own for this.
void read_reasoning(const Field& body, Conversation& chat, Steering& steering) {
  if (body["thinking"].is_object()) read_thinking(body["thinking"], chat, steering);
  const Field reasoning = body["reasoning"];
  for (const Field& flag :
       {body["think"], body["thinking"], reasoning.is_object() ? reasoning["enabled"] : reasoning}) {
    if (flag && flag.value().is_bool()) chat.template_kwargs.emplace("enable_thinking", flag.value().get_bool());
  }
  read_effort(body["reasoning_effort"], chat);
  if (!reasoning.is_object()) return;
  read_effort(reasoning["effort"], chat);
  const auto budget = reasoning["max_tokens"].integer(0, std::numeric_limits<int32_t>::max());
  if (budget) steering.thinking_budget = *budget;
}

Conversation read_conversation(const Field& body, Toolbox& tools, Steering& steering) {
  Conversation chat = read_template_fields(body);
  read_reasoning(body, chat, steering);
  const Field messages = body["messages"];
  if (messages.array().empty()) messages.refuse("must not be empty");
  History history;
  for (const Field& message : messages.elements()) read_message(message, history);
  if (const Field goes_on = body["continue_final_message"]; goes_on.boolean().value_or(false)) {
    if (!history.take_prefill(chat)) goes_on.refuse("needs a last message that is an assistant's text");
    chat.add_generation_prompt = true;
  }
  std::move(history).move_into(chat);
  for (const Field& tool : body["tools"].elements()) tools.add_openai(tool);
  chat.tools = tools.take_definitions();
  return chat;
}

ApiCall read_call(const Field& body, OpenAiStyle& style, int64_t least_tokens) {
  refuse_unsupported(body, kUnsupported);
  ApiCall call{read_common(body)};
  read_max_tokens(body, {"max_tokens", "max_completion_tokens"}, call.request, least_tokens);
  read_stop(body["stop"], call.request);
  if (call.request.stop.empty()) refuse_unsupported(body, kOtherStops);
  read_format(body["response_format"], call.request);
  call.choices = style.choices = body["n"].integer(1, kMostChoices).value_or(1);
  if (body["best_of"].integer(1, kMostChoices).value_or(call.choices) != call.choices) {
    body["best_of"].refuse("is not supported, except as 'n'", kUnsupportedCode);
  }
  call.stream = body["stream"].boolean().value_or(false);
  style.include_usage = body["stream_options"]["include_usage"].boolean().value_or(false);
  style.return_token_ids = body["return_token_ids"].boolean().value_or(false);
  return call;
}

ApiCall with_writer(ApiCall call, OpenAiStyle style) {
  style.logprobs = call.request.steering.logprobs.has_value();
  call.make_writer = [style = std::move(style)](Outlet outlet) { return make_openai_writer(std::move(outlet), style); };
  return call;
}

RawText read_raw_text(const Field& body, const Field& text) {
  return {text.string(), body["add_special_tokens"].boolean().value_or(true)};
}

std::vector<Prompt> prefill(const Field& body, size_t most) {
  const Field field = body["prompt"];
  const bool is_list =
      field.is_array() && !field.array().empty() && (field.array()[0].is_string() || field.array()[0].is_array());
  if (is_list && field.array().size() > most) {
    field.refuse("holds too many prompts: with 'n' they may make " + std::to_string(kMostChoices) + " choices");
  }
  std::vector<Prompt> prompts;
  for (const Field& prompt : is_list ? field.elements() : std::vector{field}) {
    if (prompt && !prompt.is_string() && !prompt.is_array()) prompt.refuse("must be a string or an array of token ids");
    prompts.push_back(prompt.is_string() ? Prompt(read_raw_text(body, prompt)) : Prompt(prompt.token_ids()));
  }
  return prompts;
}

}  // namespace

ApiCall read_chat_completion(const Field& body) {
  refuse_unsupported(body, kUnsupportedInChat);
  OpenAiStyle style;
  style.is_chat = true;
  ApiCall call = read_call(body, style, 1);
  call.request.prompt = read_conversation(body, style.tools, call.request.steering);
  call.request.tool_choice = style.tools.read_openai_choice(body);
  const int64_t top = body["top_logprobs"].integer(0, core::kMaxTopLogprobs).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) {
    call.request.steering.logprobs = top;
  } else if (top > 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  }
  return with_writer(std::move(call), std::move(style));
}

ApiCall read_completion(const Field& body) {
  OpenAiStyle style;
  const bool echoes = body["echo"].boolean().value_or(false);
  ApiCall call = read_call(body, style, echoes ? 0 : 1);
  std::vector<Prompt> prompts = prefill(body, kMostChoices / call.choices);
  for (size_t i = 0; echoes && i < prompts.size(); ++i) {
    const auto* raw = std::get_if<RawText>(&prompts[i]);
    style.echoes.push_back(raw != nullptr ? std::optional(raw->text) : std::nullopt);
  }
  call.request.prompt = std::move(prompts.front());
  prompts.erase(prompts.begin());
  call.more_prompts = std::move(prompts);

  Steering& steering = call.request.steering;
  if (const Field top = body["logprobs"]; top && top.value().is_bool()) {
    if (top.value().get_bool()) steering.logprobs = 0;
  } else if (const auto count = top.integer(0, core::kMaxTopLogprobs)) {
    steering.logprobs = *count;
  }
  steering.prompt_logprobs = echoes && (steering.logprobs || call.request.max_tokens == 0U);
  return with_writer(std::move(call), std::move(style));
}

Prompt read_tokenize(const Field& body) {
  Toolbox tools;
  Steering steering;
  if (body["messages"]) return read_conversation(body, tools, steering);
  return read_raw_text(body, body["prompt"]);
}

}  // namespace tf::host
