#include "core/checkpoint/generation_defaults.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <cmath>
#include <limits>

#include "core/checkpoint/document.h"
#include "core/checkpoint/gguf_documents.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr int32_t kMaxId = std::numeric_limits<int32_t>::max();

// The settings of transformers and of GGUF files that change a reply and are not implemented, each with the number at
// which it changes nothing. Nor does null, false or an empty list.
constexpr std::pair<const char*, double> kUnsupported[] = {
    {"bad_words_ids", NAN},
    {"begin_suppress_tokens", NAN},
    {"constraints", NAN},
    {"dola_layers", NAN},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"exponential_decay_length_penalty", NAN},
    {"force_words_ids", NAN},
    {"forced_bos_token_id", NAN},
    {"forced_decoder_ids", NAN},
    {"forced_eos_token_id", NAN},
    {"guidance_scale", 1},
    {"max_time", NAN},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"mirostat", 0},
    {"no_repeat_ngram_size", 0},
    {"num_beam_groups", 1},
    {"num_beams", 1},
    {"num_return_sequences", 1},
    {"penalty_alpha", 0},
    {"sequence_bias", NAN},
    {"suppress_tokens", NAN},
    {"token_healing", NAN},
    {"top_h", NAN},
    {"typical_p", 1},
    {"watermarking_config", NAN},
    {"xtc_probability", 0},
};

constexpr const char* kGenerationConfig = "generation_config.json";

bool is_neutral(const json::value& value, double neutral) {
  return value.is_null() || value == false || (value.is_array() && value.get_array().empty()) ||
         (value.is_number() && value.to_number<double>() == neutral);
}

std::optional<json::object> read_object(const Checkpoint& checkpoint, const std::string& name) {
  const std::optional<std::string> text = checkpoint.document(name);
  if (!text) return std::nullopt;
  return parse_json_object(*text, (checkpoint.folder() / name).string());
}

// config.json and, in a multimodal checkpoint, the language model's config within it.
std::vector<const json::object*> language_configs(const json::object& config) {
  std::vector configs{&config};
  for (const char* key : {"text_config", "llm_config"}) {
    const json::value* nested = config.if_contains(key);
    if (nested != nullptr && nested->is_object()) configs.push_back(&nested->get_object());
  }
  return configs;
}

// Old versions of transformers wrote all their defaults into a config. Those are not the wish of the model's maker.
json::object without_library_defaults(json::object config) {
  const auto drop = [&](const char* key, double usual) {
    const json::value* value = config.if_contains(key);
    return value != nullptr && is_neutral(*value, usual) && config.erase(key) != 0;
  };
  const bool had_length = drop("max_length", 20);
  const bool had_top_k = drop("top_k", 50);
  if (had_length || had_top_k) drop("do_sample", NAN);
  for (const char* key : {"temperature", "top_p", "repetition_penalty"}) drop(key, 1);
  for (const auto& [key, neutral] : kUnsupported) drop(key, neutral);
  return config;
}

// Where transformers looks when there is no generation_config.json. The outer config wins.
json::object settings_in(const json::object& config) {
  json::object settings;
  for (const json::object* part : language_configs(config)) {
    for (const json::key_value_pair& item : without_library_defaults(*part)) {
      if (!item.value().is_null()) settings.insert(item);
    }
  }
  return settings;
}

// By their names in generation_config.json, whichever file they come from. A null counts as absent.
class Settings {
 public:
  Settings(json::object config, const Checkpoint& checkpoint, const char* file)
      : config_(std::move(config)), checkpoint_(checkpoint), file_(file) {}

  const json::value* find(const char* key) const {
    const json::value* value = config_.if_contains(key);
    return value == nullptr || value->is_null() ? nullptr : value;
  }

  template <typename Number>
  std::optional<Number> number(const char* key, double lowest, double highest) const {
    const json::value* value = find(key);
    if (value == nullptr) return std::nullopt;
    const double given = value->is_number() ? value->to_number<double>() : NAN;
    if (given >= lowest && given <= highest) return static_cast<Number>(given);
    refuse(key, fmt::format("must be a number from {} to {}", lowest, highest));
  }

  [[noreturn]] void refuse(const char* key, const std::string& complaint) const {
    throw InputError(fmt::format("{}: {} {}", checkpoint_.path().string(), place_of(key), complaint));
  }

 private:
  std::string place_of(std::string_view key) const {
    if (std::string_view(checkpoint_.abi().format) == "gguf") {
      for (const auto& [name, gguf_key] : kGgufSamplingKeys) {
        if (name == key) return fmt::format("{} in the GGUF's metadata", gguf_key);
      }
    }
    return fmt::format("{} in {}", key, file_);
  }

  json::object config_;
  const Checkpoint& checkpoint_;
  const char* file_;
};

constexpr const char* kNotSupported =
    "would change the replies, and is not supported; remove it to serve the model without it";

void refuse_unsupported(const Settings& settings) {
  for (const auto& [key, neutral] : kUnsupported) {
    const json::value* value = settings.find(key);
    if (value != nullptr && !is_neutral(*value, neutral)) settings.refuse(key, kNotSupported);
  }
}

// llama.cpp's penalty looks at the last tokens only: none at 0, and all at -1, as ours does.
float read_repetition_penalty(const Settings& settings) {
  const float penalty = settings.number<float>("repetition_penalty", 0.01, 100).value_or(1);
  const int32_t window = settings.number<int32_t>("penalty_last_n", -1, kMaxId).value_or(-1);
  if (window > 0 && penalty != 1) settings.refuse("penalty_last_n", kNotSupported);
  return window == 0 ? 1 : penalty;
}

Sampling read_sampling(const Settings& settings) {
  Sampling sampling;
  sampling.temperature = settings.number<float>("temperature", 0, 100).value_or(sampling.temperature);
  sampling.top_k = std::max(0, settings.number<int32_t>("top_k", -1, kMaxId).value_or(0));
  sampling.top_p = settings.number<float>("top_p", 0, 1).value_or(sampling.top_p);
  sampling.min_p = settings.number<float>("min_p", 0, 1).value_or(sampling.min_p);
  if (const json::value* do_sample = settings.find("do_sample")) {
    if (!do_sample->is_bool()) settings.refuse("do_sample", "must be true or false");
    if (!do_sample->get_bool()) sampling.temperature = 0;
  }
  return sampling;
}

std::vector<std::string> read_stop_strings(const Settings& settings) {
  std::vector<std::string> stops;
  const json::value* given = settings.find("stop_strings");
  if (given == nullptr) return stops;
  for (const json::value& stop : given->is_array() ? given->get_array() : json::array(1, *given)) {
    if (!stop.is_string() || stop.get_string().empty()) settings.refuse("stop_strings", "must be strings, none empty");
    stops.emplace_back(stop.get_string());
  }
  return stops;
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
  const std::optional<json::object> generation = read_object(checkpoint, kGenerationConfig);
  const json::object config = read_object(checkpoint, "config.json").value_or(json::object());

  const Settings settings = generation ? Settings(*generation, checkpoint, kGenerationConfig)
                                       : Settings(settings_in(config), checkpoint, "config.json");
  refuse_unsupported(settings);
  GenerationDefaults defaults;
  defaults.sampling = read_sampling(settings);
  defaults.presence_penalty = settings.number<float>("presence_penalty", -2, 2).value_or(0);
  defaults.frequency_penalty = settings.number<float>("frequency_penalty", -2, 2).value_or(0);
  defaults.repetition_penalty = read_repetition_penalty(settings);
  defaults.max_new_tokens = settings.number<uint32_t>("max_new_tokens", 1, kMaxId);
  defaults.max_length = settings.number<uint32_t>("max_length", 1, kMaxId);
  defaults.stop_strings = read_stop_strings(settings);
  if (generation) add_eos_tokens(*generation, defaults.eos_tokens);
  for (const json::object* part : language_configs(config)) add_eos_tokens(*part, defaults.eos_tokens);
  defaults.eos_text = read_eos_text(read_object(checkpoint, "tokenizer_config.json").value_or(json::object()));
  return defaults;
}

}  // namespace tf::core
