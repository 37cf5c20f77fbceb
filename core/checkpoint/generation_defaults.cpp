#include "core/checkpoint/generation_defaults.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <cmath>
#include <limits>

#include "core/checkpoint/document.h"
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

json::object read_object(const Checkpoint& checkpoint, const std::string& name) {
  const std::optional<std::string> text = checkpoint.document(name);
  return text ? parse_json_object(*text, (checkpoint.folder() / name).string()) : json::object();
}

// generation_config.json, in which a null counts as absent.
class Settings {
 public:
  Settings(const json::object& config, std::string checkpoint) : config_(config), checkpoint_(std::move(checkpoint)) {}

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
    throw InputError(fmt::format("{}: {} in generation_config.json {}", checkpoint_, key, complaint));
  }

 private:
  const json::object& config_;
  std::string checkpoint_;
};

void refuse_unsupported(const Settings& settings) {
  for (const auto& [key, neutral] : kUnsupported) {
    const json::value* value = settings.find(key);
    if (value == nullptr || *value == false || (value->is_array() && value->get_array().empty())) continue;
    if (value->is_number() && value->to_number<double>() == neutral) continue;
    settings.refuse(key, "would change the replies, and is not supported; remove it to serve the model without it");
  }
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
  const json::object generation = read_object(checkpoint, "generation_config.json");
  const json::object config = read_object(checkpoint, "config.json");

  const Settings settings(generation, checkpoint.path().string());
  refuse_unsupported(settings);
  GenerationDefaults defaults;
  defaults.sampling = read_sampling(settings);
  defaults.presence_penalty = settings.number<float>("presence_penalty", -2, 2).value_or(0);
  defaults.frequency_penalty = settings.number<float>("frequency_penalty", -2, 2).value_or(0);
  defaults.repetition_penalty = settings.number<float>("repetition_penalty", 0.01, 100).value_or(1);
  defaults.max_new_tokens = settings.number<uint32_t>("max_new_tokens", 1, kMaxId);
  defaults.max_length = settings.number<uint32_t>("max_length", 1, kMaxId);
  defaults.stop_strings = read_stop_strings(settings);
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
