// The settings in a config.json. Absent keys take transformers' defaults.
#include <algorithm>
#include <numbers>
#include <string>

#include "plugins/llama/settings.h"

namespace tf::llama {
namespace {

using sdk::Config;

// Llama 3 slows the waves that were too long for its first context, keeps the short ones, and blends those between.
double llama3_frequency(const Config& rope, double frequency, uint32_t max_context) {
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  if (high <= low) rope.at("high_freq_factor").refuse(TF_BAD_CHECKPOINT, "must be above low_freq_factor");
  const double turns = rope.size("original_max_position_embeddings", max_context) * frequency / (2 * std::numbers::pi);
  return std::lerp(frequency / rope.positive("factor"), frequency, std::clamp((turns - low) / (high - low), 0.0, 1.0));
}

std::vector<double> read_rope(const Config& config, uint32_t head_dim, uint32_t max_context) {
  config.require_multiple("head_dim", head_dim, "a rotated pair", 2);
  config.require_off("rope_interleaved");
  // Older configs keep the base at the top and the scaling apart; newer ones put both in rope_parameters.
  const Config rope = config.find("rope_scaling").value_or(config.find("rope_parameters").value_or(config));
  for (const Config& place : {config, rope}) {
    if (place.positive("partial_rotary_factor", 1) != 1) {
      place.at("partial_rotary_factor").refuse(TF_UNSUPPORTED, "only 1 is supported");
    }
  }
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type != "default" && type != "linear" && type != "llama3") {
    rope.at(type_key).refuse(TF_UNSUPPORTED, "the supported kinds are default, linear and llama3");
  }

  const double theta = rope.positive("rope_theta", config.positive("rope_theta", 10000));
  std::vector<double> frequencies = rope_frequencies(head_dim, theta, type == "linear" ? rope.positive("factor") : 1);
  if (type == "llama3") {
    for (double& frequency : frequencies) frequency = llama3_frequency(rope, frequency, max_context);
  }
  return frequencies;
}

// Here null is not the same as absent: it turns the window off.
uint32_t mistral_window(const Config& config) {
  config.require_absent("layer_types");
  const bool given = std::ranges::any_of(config.members(), [](const auto& at) { return at.first == "sliding_window"; });
  return config.size("sliding_window", given ? 0 : 4096);
}

sdk::Activation read_activation(const Config& config) {
  const std::string name = config.text("hidden_act", "silu");
  if (name == "silu") return sdk::Activation::kSilu;
  if (name == "gelu_pytorch_tanh") return sdk::Activation::kGeluTanh;
  config.at("hidden_act").refuse(TF_UNSUPPORTED, "the supported kinds are silu and gelu_pytorch_tanh");
}

}  // namespace

Settings read_config_json(const Config& config) {
  const bool mistral = config.text("model_type", "") == "mistral";
  config.require_off("mlp_bias");
  if (!config.flag("is_causal", true)) config.at("is_causal").refuse(TF_UNSUPPORTED, "only true is supported");

  Settings settings;
  settings.vocab = config.size("vocab_size", 32000);
  settings.hidden = config.size("hidden_size", 4096);
  settings.layers = config.size("num_hidden_layers", 32);
  settings.max_context = config.size("max_position_embeddings", mistral ? 131072 : 2048);
  settings.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  settings.tied_head = config.flag("tie_word_embeddings", false);

  settings.heads = config.size("num_attention_heads", 32);
  settings.kv_heads = config.size("num_key_value_heads", mistral ? 8 : settings.heads);
  config.require_multiple("num_attention_heads", settings.heads, "num_key_value_heads", settings.kv_heads);
  if (!config.has("head_dim")) {
    config.require_multiple("hidden_size", settings.hidden, "num_attention_heads", settings.heads);
  }
  settings.head_dim = config.size("head_dim", settings.hidden / settings.heads);
  settings.attention_bias = config.flag("attention_bias", false);
  settings.rope_frequencies = read_rope(config, settings.head_dim, settings.max_context);
  // transformers' Llama has no window, whatever its config says.
  if (mistral) settings.window = mistral_window(config);

  settings.mlp_width = config.size("intermediate_size", mistral ? 14336 : 11008);
  settings.activation = read_activation(config);
  return settings;
}

}  // namespace tf::llama
