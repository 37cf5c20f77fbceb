#include "host/api/common_fields.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <string>

#include "host/api/json_text.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
// Stop strings are matched on the model thread.
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 4096;
constexpr size_t kMaxStopTokens = 1024;

// vLLM's and llama.cpp's.
constexpr Unsupported kUnsupportedExtensions[] = {
    {"allowed_token_ids"},
    {"bad_words", "[]"},
    {"chat_template"},
    {"documents", "[]"},
    {"grammar", R"("")"},
    {"guided_grammar"},
    {"include_stop_str_in_output", "false"},
    {"prompt_logprobs"},
    {"skip_special_tokens", "true"},
    {"truncate_prompt_tokens"},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"lora", "[]"},
    {"media_io_kwargs", "{}"},
    {"mm_processor_kwargs", "{}"},
    {"logits_processors", "[]"},
};
// Ways to draw a token that chat front ends offer.
constexpr Unsupported kUnsupportedSamplers[] = {
    {"dry_multiplier", "0"}, {"dynatemp_range", "0"},       {"mirostat", "0"},
    {"mirostat_mode", "0"},  {"no_repeat_ngram_size", "0"}, {"tfs_z", "1"},
    {"top_a", "0"},          {"xtc_probability", "0"},      {"typ_p", "1"},
    {"num_beams", "1"},      {"epsilon_cutoff", "0"},       {"eta_cutoff", "0"},
    {"penalty_alpha", "0"},  {"guidance_scale", "1"},
};
// By every name that it has somewhere.
constexpr Unsupported kLimits[] = {
    {"max_completion_tokens", "-1"},
    {"max_new_tokens", "-1"},
    {"max_output_tokens", "-1"},
    {"max_tokens", "-1"},
    {"n_predict", "-1"},
};
constexpr Unsupported kUnsupportedStructures[] = {{"grammar"}, {"structural_tag"}};

// Any 64 bits, signed or not, but -1, by which clients ask for a fresh one.
std::optional<uint64_t> read_seed(const Field& seed) {
  if (seed && seed.value().is_uint64()) return seed.value().get_uint64();
  const auto given = seed.integer(std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
  return given == -1 ? std::nullopt : given;
}

std::vector<core::LogitBias> read_bias(const Field& field) {
  std::vector<core::LogitBias> biases;
  if (!field) return biases;
  for (const auto& member : field.object()) {
    const std::string_view key = member.key();
    int32_t token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) {
      field.refuse("must have token ids for keys, not \"" + std::string(key) + "\"");
    }
    if (const auto bias = field[key].number()) biases.push_back({token, *bias});
  }
  return biases;
}

void refuse_second_format(const Field& source, const Steering& steering) {
  if (steering.has_format()) source.refuse("gives the answer a second format");
}

void read_regex(const Field& regex, Steering& steering) {
  if (!regex) return;
  refuse_second_format(regex, steering);
  steering.regex = regex.string();
}

void read_choices(const Field& choices, Steering& steering) {
  if (!choices) return;
  refuse_second_format(choices, steering);
  if (choices.array().empty()) choices.refuse("must not be empty");
  for (const Field& choice : choices.elements()) steering.choices.push_back(choice.string());
}

void read_ends(const Field& body, Steering& steering) {
  steering.min_tokens = body["min_tokens"].integer(0, kMaxCount).value_or(0);
  const Field stops = body["stop_token_ids"];
  if (!stops) return;
  if (stops.array().size() > kMaxStopTokens)
    stops.refuse("may hold at most " + std::to_string(kMaxStopTokens) + " ids");
  steering.stop_tokens = stops.token_ids();
  std::ranges::sort(steering.stop_tokens);
}

void set_schema(const Field& source, boost::json::value schema, GenerationRequest& request) {
  refuse_second_format(source, request.steering);
  request.steering.json_schema = std::move(schema);
}

void read_bare_schema(const Field& schema, GenerationRequest& request) {
  if (!schema) return;
  set_schema(schema, schema.is_string() ? parse_json(schema.string(), schema.name()) : schema.value(), request);
}

boost::json::value any_object() { return boost::json::object{{"type", "object"}}; }

// llama.cpp's penalties look at the last tokens only: none at 0, and all at -1, as ours do. A request that leaves the
// repetition penalty open gets the checkpoint's, which a window may change.
void read_penalty_window(const Field& window, Steering& steering) {
  const int64_t tokens = window.integer(-1, kMaxCount).value_or(-1);
  if (tokens == 0) {
    steering.presence_penalty = steering.frequency_penalty = 0.0F;
    steering.repetition_penalty = 1.0F;
  }
  const bool is_idle = steering.repetition_penalty == 1.0F && steering.presence_penalty.value_or(0) == 0 &&
                       steering.frequency_penalty.value_or(0) == 0;
  if (tokens > 0 && !is_idle) {
    window.refuse("is not supported, except as -1 or 0, or with a repeat_penalty of 1 and no other penalty",
                  kUnsupportedCode);
  }
}

void read_steering(const Field& body, GenerationRequest& request) {
  Steering& steering = request.steering;
  steering.presence_penalty = body["presence_penalty"].number();
  steering.frequency_penalty = body["frequency_penalty"].number();
  for (const char* key : {"repeat_penalty", "repetition_penalty"}) {
    if (const auto penalty = body[key].number()) steering.repetition_penalty = penalty;
  }
  read_penalty_window(body["repeat_last_n"], steering);
  steering.logit_bias = std::make_shared<const std::vector<core::LogitBias>>(read_bias(body["logit_bias"]));
  for (const char* key : {"thinking_token_budget", "thinking_budget"}) {
    if (const auto budget = body[key].integer(0, kMaxCount)) steering.thinking_budget = *budget;
  }
  const Field structure = body["structured_outputs"];
  refuse_unsupported(structure, kUnsupportedStructures);
  if (structure["json_object"].boolean().value_or(false)) set_schema(structure, any_object(), request);
  for (const Field& schema : {structure["json"], body["guided_json"], body["json_schema"]}) {
    read_bare_schema(schema, request);
  }
  for (const Field& regex : {structure["regex"], body["guided_regex"]}) read_regex(regex, steering);
  for (const Field& choices : {structure["choice"], body["guided_choice"]}) read_choices(choices, steering);
  read_ends(body, steering);
}

}  // namespace

void refuse_unsupported(const Field& body, std::span<const Unsupported> rules) {
  for (const Unsupported& rule : rules) {
    const Field field = body[rule.key];
    if (!field || to_json_text(field.value()) == rule.neutral) continue;
    field.refuse(rule.neutral.empty() ? "is not supported" : "is not supported, except as " + std::string(rule.neutral),
                 kUnsupportedCode);
  }
}

GenerationRequest read_common(const Field& body) {
  refuse_unsupported(body, kUnsupportedExtensions);
  refuse_unsupported(body, kUnsupportedSamplers);
  if (const Field sigma = body["top_n_sigma"]; sigma.number().value_or(0) > 0) {
    sigma.refuse("is not supported, except as 0 or -1", kUnsupportedCode);
  }
  GenerationRequest request;
  request.sampling.temperature = body["temperature"].number();
  if (!body["do_sample"].boolean().value_or(true)) request.sampling.temperature = 0.0F;
  request.sampling.top_p = body["top_p"].number();
  request.sampling.min_p = body["min_p"].number();
  if (const auto top_k = body["top_k"].integer(-1, kMaxCount)) request.sampling.top_k = *top_k < 0 ? 0 : *top_k;
  request.seed = read_seed(body["seed"]);
  request.ignore_eos = body["ignore_eos"].boolean().value_or(false);
  request.draft = body["draft"].boolean().value_or(true);
  read_steering(body, request);
  return request;
}

void read_max_tokens(const Field& body, std::initializer_list<std::string_view> keys, GenerationRequest& request,
                     int64_t least) {
  for (const std::string_view key : keys) {
    const Field field = body[key];
    if (!field || to_json_text(field.value()) == "-1") continue;
    const bool is_huge = field.value().is_number() && field.value().to_number<double>() > kMaxCount;
    request.max_tokens = is_huge ? kMaxCount : field.integer(least, kMaxCount);
  }
  if (request.max_tokens && request.steering.min_tokens > *request.max_tokens) {
    body["min_tokens"].refuse("is more than the limit on tokens");
  }
  if (!request.max_tokens) refuse_unsupported(body, kLimits);
}

void read_stop(const Field& stop, GenerationRequest& request) {
  if (stop && !stop.is_string() && !stop.is_array()) stop.refuse("must be a string or an array of strings");
  if (stop.is_array() && stop.array().size() > kMaxStops) {
    stop.refuse("may hold at most " + std::to_string(kMaxStops) + " strings");
  }
  for (const Field& entry : stop.is_string() ? std::vector{stop} : stop.elements()) {
    const std::string& text = request.stop.emplace_back(entry.string());
    if (text.empty() || text.size() > kMaxStopBytes) {
      entry.refuse("must be 1 to " + std::to_string(kMaxStopBytes) + " bytes long");
    }
  }
}

void read_format(const Field& format, GenerationRequest& request) {
  if (!format) return;
  const std::string type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "text") return;
  const bool is_wrapped = type == "json_schema" && format["json_schema"];
  const Field schema = is_wrapped ? format["json_schema"]["schema"] : format["schema"];
  set_schema(format, schema || type == "json_schema" ? schema.value() : any_object(), request);
}

Conversation read_template_fields(const Field& body) {
  Conversation chat;
  if (const Field kwargs = body["chat_template_kwargs"]) {
    for (const auto& member : kwargs.object()) {
      if (!member.value().is_null()) chat.template_kwargs.insert(member);
    }
    kwargs["enable_thinking"].boolean();  // a template would take "false" for true
  }
  if (const auto thinks = body["enable_thinking"].boolean()) chat.template_kwargs.emplace("enable_thinking", *thinks);
  chat.add_generation_prompt = body["add_generation_prompt"].boolean().value_or(true);
  return chat;
}

void read_thinking(const Field& thinking, Conversation& chat, Steering& steering) {
  if (!thinking) return;
  const bool thinks = thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"}) != "disabled";
  chat.template_kwargs.emplace("enable_thinking", thinks);
  const auto budget = thinking["budget_tokens"].integer(0, kMaxCount);
  if (budget && thinks) steering.thinking_budget = *budget;
}

void read_effort(const Field& effort, Conversation& chat) {
  if (!effort) return;
  add_effort(effort.one_of(kEfforts), chat.template_kwargs);
  chat.template_kwargs.emplace("enable_thinking", true);
}

}  // namespace tf::host
