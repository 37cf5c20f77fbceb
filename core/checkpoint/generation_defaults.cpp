#include "core/checkpoint/generation_defaults.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <limits>

#include "core/checkpoint/document.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr int32_t kMaxId = std::numeric_limits<int32_t>::max();

json::object read_object(const Checkpoint& checkpoint, const std::string& name) {
  const std::optional<std::string> text = checkpoint.document(name);
  return text ? parse_json_object(*text, (checkpoint.folder() / name).string()) : json::object();
}

double number_or(const json::object& config, const char* key, double lowest, double highest, double fallback) {
  const json::value* value = config.if_contains(key);
  if (value == nullptr || value->is_null()) return fallback;
  if (value->is_number()) {
    const auto number = value->to_number<double>();
    if (number >= lowest && number <= highest) return number;
  }
  log_warning("generation_config.json: ignoring {}, which is not a number from {} to {}", key, lowest, highest);
  return fallback;
}

Sampling read_sampling(const json::object& config) {
  Sampling sampling;
  sampling.temperature = static_cast<float>(number_or(config, "temperature", 0, 100, sampling.temperature));
  sampling.top_k = static_cast<uint32_t>(std::max(0.0, number_or(config, "top_k", -1, kMaxId, sampling.top_k)));
  sampling.top_p = static_cast<float>(number_or(config, "top_p", 0, 1, sampling.top_p));
  sampling.min_p = static_cast<float>(number_or(config, "min_p", 0, 1, sampling.min_p));
  const json::value* do_sample = config.if_contains("do_sample");
  if (do_sample != nullptr && do_sample->is_bool() && !do_sample->get_bool()) sampling.temperature = 0;
  return sampling;
}

void add_eos_tokens(const json::object& config, std::vector<int32_t>& tokens) {
  const auto add = [&](const json::value& id) {
    if (!id.is_int64() || id.get_int64() < 0 || id.get_int64() > kMaxId) return;
    const auto token = static_cast<int32_t>(id.get_int64());
    if (std::find(tokens.begin(), tokens.end(), token) == tokens.end()) tokens.push_back(token);
  };
  const json::value* ids = config.if_contains("eos_token_id");
  if (ids == nullptr) return;
  if (ids->is_array()) {
    for (const json::value& id : ids->get_array()) add(id);
  } else {
    add(*ids);
  }
}

std::string read_eos_text(const json::object& tokenizer_config) {
  const json::value* token = tokenizer_config.if_contains("eos_token");
  if (token != nullptr && token->is_object()) token = token->get_object().if_contains("content");
  return token != nullptr && token->is_string() ? token->get_string().c_str() : "";
}

}  // namespace

GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint) {
  const json::object generation = read_object(checkpoint, "generation_config.json");
  const json::object config = read_object(checkpoint, "config.json");

  GenerationDefaults defaults;
  defaults.sampling = read_sampling(generation);
  add_eos_tokens(generation, defaults.eos_tokens);
  add_eos_tokens(config, defaults.eos_tokens);
  // A multimodal checkpoint nests its language model's config.
  for (const char* key : {"text_config", "llm_config"}) {
    const json::value* nested = config.if_contains(key);
    if (nested != nullptr && nested->is_object()) add_eos_tokens(nested->get_object(), defaults.eos_tokens);
  }
  defaults.eos_text = read_eos_text(read_object(checkpoint, "tokenizer_config.json"));
  return defaults;
}

}  // namespace tf::core
