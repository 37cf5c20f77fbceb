// A whole model family on the SDK: it names its tensors and lists its blocks, and runs on every target.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "sdk/engine/language_plugin.h"

namespace {

using tf::sdk::Binder;
using tf::sdk::Config;

std::optional<std::string> decline(const Config& config) {
  const std::string type = config.text("model_type", "");
  if (type == "llama") return std::nullopt;
  return "the model type is \"" + type + "\", not \"llama\"";
}

// Llama 3 slows the waves that were too long for its first context, keeps the short ones, and blends those between.
double llama3_frequency(const Config& rope, double frequency, uint32_t max_context) {
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  if (high <= low) rope.at("high_freq_factor").refuse(TF_BAD_CHECKPOINT, "must be above low_freq_factor");
  const double turns = rope.size("original_max_position_embeddings", max_context) * frequency / (2 * std::numbers::pi);
  return std::lerp(frequency / rope.positive("factor"), frequency, std::clamp((turns - low) / (high - low), 0.0, 1.0));
}

std::vector<float> rope_frequencies(const Config& config, uint32_t head_dim, uint32_t max_context) {
  config.require_multiple("head_dim", head_dim, "a rotated pair", 2);
  // Older configs keep the base at the top and the scaling apart; newer ones put both in rope_parameters.
  const Config rope = config.find("rope_scaling").value_or(config.find("rope_parameters").value_or(config));
  const double theta = rope.positive("rope_theta", config.positive("rope_theta", 10000));
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  if (type != "default" && type != "linear" && type != "llama3") {
    rope.at(type_key).refuse(TF_UNSUPPORTED, "the supported kinds are default, linear and llama3");
  }

  std::vector<float> frequencies;
  for (uint32_t i = 0; i < head_dim; i += 2) {
    double frequency = std::pow(theta, -static_cast<double>(i) / head_dim);
    if (type == "linear") frequency /= rope.positive("factor");
    if (type == "llama3") frequency = llama3_frequency(rope, frequency, max_context);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

tf::sdk::Attention attention(const Config& config, const tf::sdk::Model& model, const std::string& prefix,
                             Binder& weights) {
  tf::sdk::Attention block;
  block.heads = config.size("num_attention_heads", 32);
  block.kv_heads = config.size("num_key_value_heads", block.heads);
  if (!config.has("head_dim"))
    config.require_multiple("hidden_size", model.hidden(), "num_attention_heads", block.heads);
  block.head_dim = config.size("head_dim", model.hidden() / block.heads);
  config.require_multiple("num_attention_heads", block.heads, "num_key_value_heads", block.kv_heads);
  const uint64_t width = uint64_t{block.heads} * block.head_dim;
  const uint64_t kv_width = uint64_t{block.kv_heads} * block.head_dim;
  block.q_proj = weights.matrix(prefix + "q_proj", width, model.hidden());
  block.k_proj = weights.matrix(prefix + "k_proj", kv_width, model.hidden());
  block.v_proj = weights.matrix(prefix + "v_proj", kv_width, model.hidden());
  block.o_proj = weights.matrix(prefix + "o_proj", model.hidden(), width);
  block.rope_frequencies = rope_frequencies(config, block.head_dim, model.max_context);
  weights.skip(prefix + "rotary_emb.inv_freq");
  return block;
}

tf::sdk::Mlp mlp(const Config& config, uint32_t hidden, const std::string& prefix, Binder& weights) {
  const uint32_t width = config.size("intermediate_size", 11008);
  return {.up = weights.matrix(prefix + "up_proj", width, hidden),
          .gate = weights.matrix(prefix + "gate_proj", width, hidden),
          .down = weights.matrix(prefix + "down_proj", hidden, width)};
}

tf::sdk::Model describe(const Config& config, Binder& weights) {
  config.require_off("attention_bias");
  config.require_off("mlp_bias");
  const bool gelu = config.text("hidden_act", "silu") == "gelu_pytorch_tanh";
  if (!gelu) config.require_text("hidden_act", "silu");
  const uint32_t hidden = config.size("hidden_size", 4096);
  const uint32_t vocab = config.size("vocab_size", 32000);
  const uint32_t layers = config.size("num_hidden_layers", 32);

  tf::sdk::Model model;
  model.max_context = config.size("max_position_embeddings", 2048);
  model.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  model.embeddings = weights.matrix("model.embed_tokens", vocab, hidden);
  for (uint32_t i = 0; i < layers; ++i) {
    const std::string layer = "model.layers." + std::to_string(i) + ".";
    model.blocks.push_back({weights.vector(layer + "input_layernorm.weight", {hidden}),
                            attention(config, model, layer + "self_attn.", weights)});
    tf::sdk::Mlp gated = mlp(config, hidden, layer + "mlp.", weights);
    if (gelu) gated.activation = tf::sdk::Activation::kGeluTanh;
    model.blocks.push_back({weights.vector(layer + "post_attention_layernorm.weight", {hidden}), gated});
  }
  model.head.norm = weights.vector("model.norm.weight", {hidden});
  const bool tied = config.flag("tie_word_embeddings", false) && !weights.has("lm_head.weight");
  model.head.projection = tied ? model.embeddings : weights.matrix("lm_head", vocab, hidden);
  return model;
}

constexpr std::array<tf::sdk::Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "Llama"}}};
constexpr tf::sdk::LanguageFamily kLlama{"Llama and its relatives: the SDK's example", decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return tf::sdk::language_plugin(kLlama); }
