#include "host/api/openai_request.h"

#include <limits>
#include <string>
#include <string_view>

#include "host/api/json_text.h"
#include "host/api/openai_messages.h"

namespace tf::host {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
// Stop strings are matched on the model thread.
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 4096;

// A field that would change the reply and is not implemented, with the value, if any, at which it changes nothing.
struct Unsupported {
  std::string_view key;
  std::string_view neutral = {};
};

constexpr Unsupported kUnsupported[] = {
    {"allowed_token_ids"},
    {"audio"},
    {"bad_words", "[]"},
    {"best_of", "1"},
    {"chat_template"},
    {"continue_final_message", "false"},
    {"documents", "[]"},
    {"echo", "false"},
    {"frequency_penalty", "0"},
    {"function_call", R"("none")"},
    {"functions", "[]"},
    {"grammar", R"("")"},
    {"guided_choice"},
    {"guided_grammar"},
    {"guided_json"},
    {"guided_regex"},
    {"include_stop_str_in_output", "false"},
    {"json_schema"},
    {"logit_bias", "{}"},
    {"logprobs", "false"},
    {"min_tokens", "0"},
    {"modalities", R"(["text"])"},
    {"n", "1"},
    {"presence_penalty", "0"},
    {"prompt_logprobs"},
    {"reasoning_effort"},
    {"repeat_penalty", "1"},
    {"repetition_penalty", "1"},
    {"response_format", R"({"type":"text"})"},
    {"skip_special_tokens", "true"},
    {"stop_token_ids", "[]"},
    {"structured_outputs"},
    {"suffix", R"("")"},
    {"thinking_budget"},
    {"top_logprobs", "0"},
    {"truncate_prompt_tokens"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"web_search_options"},
};

void refuse_unless_neutral(const Field& body, const Unsupported& rule) {
  const Field field = body[rule.key];
  if (!field || to_json_text(field.value()) == rule.neutral) return;
  field.refuse(rule.neutral.empty() ? "is not supported" : "is not supported, except as " + std::string(rule.neutral),
               "unsupported_parameter");
}

std::vector<std::string> read_stop(const Field& stop) {
  if (stop && !stop.is_string() && !stop.is_array()) stop.refuse("must be a string or an array of strings");
  if (stop.is_array() && stop.array().size() > kMaxStops) {
    stop.refuse("may hold at most " + std::to_string(kMaxStops) + " strings");
  }
  std::vector<std::string> stops;
  for (const Field& entry : stop.is_string() ? std::vector{stop} : stop.elements()) {
    const std::string& text = stops.emplace_back(entry.string());
    if (text.empty() || text.size() > kMaxStopBytes) {
      entry.refuse("must be 1 to " + std::to_string(kMaxStopBytes) + " bytes long");
    }
  }
  return stops;
}

// Any 64 bits, signed or not.
std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed && seed.value().is_uint64()) return seed.value().get_uint64();
  return seed.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
}

OpenAiCall read_common(const Field& body) {
  for (const Unsupported& rule : kUnsupported) refuse_unless_neutral(body, rule);

  OpenAiCall call;
  Request& request = call.request;
  request.sampling.temperature = body["temperature"].number();
  request.sampling.top_p = body["top_p"].number();
  request.sampling.min_p = body["min_p"].number();
  if (const auto top_k = body["top_k"].integer(-1, kMaxCount)) request.sampling.top_k = *top_k < 0 ? 0 : *top_k;
  request.seed = read_seed(body["seed"]);
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (const auto limit = body[key].integer(1, kMaxCount)) request.max_tokens = *limit;
  }
  request.stop = read_stop(body["stop"]);
  request.ignore_eos = body["ignore_eos"].boolean().value_or(false);
  request.draft = body["draft"].boolean().value_or(true);

  call.style.stream = body["stream"].boolean().value_or(false);
  call.style.include_usage = body["stream_options"]["include_usage"].boolean().value_or(false);
  call.style.return_token_ids = body["return_token_ids"].boolean().value_or(false);
  return call;
}

Prompt read_prompt(const Field& body) {
  Field prompt = body["prompt"];
  if (prompt.is_array() && !prompt.array().empty() && (prompt.array()[0].is_string() || prompt.array()[0].is_array())) {
    if (prompt.array().size() > 1) prompt.refuse("holds several prompts; send one a request", "unsupported_parameter");
    prompt = prompt.elements()[0];
  }
  if (prompt.is_string()) return RawText{prompt.string(), body["add_special_tokens"].boolean().value_or(true)};
  if (prompt && !prompt.is_array()) prompt.refuse("must be a string or an array of token ids");
  return prompt.token_ids();
}

}  // namespace

OpenAiCall read_chat_completion(const Field& body) {
  OpenAiCall call = read_common(body);
  call.style.is_chat = true;
  Conversation chat = read_conversation(body);
  if (!chat.tools.empty()) {
    refuse_unless_neutral(body, {"tool_choice", R"("auto")"});
    refuse_unless_neutral(body, {"parallel_tool_calls", "true"});
  }
  call.request.prompt = std::move(chat);
  return call;
}

OpenAiCall read_completion(const Field& body) {
  OpenAiCall call = read_common(body);
  call.request.prompt = read_prompt(body);
  return call;
}

Prompt read_tokenize(const Field& body) {
  if (body["messages"]) return read_conversation(body);
  return RawText{body["prompt"].string(), body["add_special_tokens"].boolean().value_or(true)};
}

}  // namespace tf::host
