// Llama and Mistral. A family names its tensors and lists its blocks, and the SDK runs those on every target.
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "plugins/llama/settings.h"
#include "sdk/contract/case.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/error.h"

namespace tf::llama {
namespace {

using sdk::Config;

bool is_gguf(const Config& config) { return config.has("general.architecture"); }

// Why the checkpoint is another family's; nothing if it is ours.
std::optional<std::string> decline(const Config& config) {
  if (is_gguf(config)) {
    const std::string architecture = config.text("general.architecture");
    if (architecture == "llama") return std::nullopt;
    return "the GGUF architecture is \"" + architecture + R"(", not "llama")";
  }
  const std::string type = config.text("model_type", "");
  if (type == "llama" || type == "mistral") return std::nullopt;
  return "the model type is \"" + type + R"(", not "llama" or "mistral")";
}

// A GGUF keeps Llama 3's RoPE scaling as a tensor that divides the frequencies. Weights are read only at load, so this
// mixer is the SDK's attention with that one array made later.
struct RescaledAttention {
  sdk::Attention attention;
  sdk::Vector divisors;

  void lower(sdk::Builder& build, const sdk::Operand& input, const sdk::Rows& output) const {
    sdk::AppendKv append = attention.lower_projections(build, input);
    append.frequencies = build.floats(divisors.size, [this] { return frequencies(); });
    append.cache = build.kv_cache(attention.kv_heads, attention.head_dim);
    build.add("append_kv", append);
    attention.lower_attending(build, append, output);
  }

  std::vector<float> frequencies() const {
    std::vector<float> all = divisors.values();
    for (size_t i = 0; i < all.size(); ++i) {
      if (!(all[i] > 0))
        throw sdk::Error(TF_BAD_CHECKPOINT, "tensor rope_freqs.weight has a value that is not above 0");
      all[i] = attention.rope_frequencies[i] / all[i];
    }
    return all;
  }
};

class ModelBinder {
 public:
  ModelBinder(const Config& config, sdk::Binder& weights)
      : weights_(weights),
        gguf_(is_gguf(config)),
        settings_(gguf_ ? read_gguf(config, weights) : read_config_json(config)) {}

  sdk::Model bind() {
    sdk::Model model;
    model.max_context = settings_.max_context;
    model.norm_epsilon = settings_.norm_epsilon;
    model.embeddings = matrix(name("model.embed_tokens", "token_embd"), settings_.vocab, settings_.hidden);
    if (gguf_ && weights_.has("rope_freqs.weight")) {
      rope_divisors_ = weights_.vector("rope_freqs.weight", {settings_.head_dim / 2});
    }
    refuse("rope_factors_long.weight", "LongRoPE");

    for (uint32_t i = 0; i < settings_.layers; ++i) {
      const std::string layer = name("model.layers.", "blk.") + std::to_string(i) + ".";
      model.blocks.push_back({norm(layer + name("input_layernorm", "attn_norm")), attention(layer)});
      model.blocks.push_back({norm(layer + name("post_attention_layernorm", "ffn_norm")), mlp(layer)});
    }

    refuse(name("score.weight", "cls.output.weight"), "a classifier's head");
    const std::string head = name("lm_head", "output");
    refuse(head + ".bias", "a bias here");
    const bool tied = settings_.tied_head && !weights_.has(head + ".weight");
    model.head.norm = norm(name("model.norm", "output_norm"));
    model.head.projection = tied ? model.embeddings : matrix(head, settings_.vocab, settings_.hidden);
    return model;
  }

 private:
  sdk::Mixer attention(const std::string& layer) {
    sdk::Attention block{.heads = settings_.heads, .kv_heads = settings_.kv_heads, .head_dim = settings_.head_dim};
    const uint64_t hidden = settings_.hidden;
    const uint64_t width = uint64_t{block.heads} * block.head_dim;
    const uint64_t kv_width = uint64_t{block.kv_heads} * block.head_dim;
    block.q_proj = projection(layer + name("self_attn.q_proj", "attn_q"), width, hidden, block.q_bias);
    block.k_proj = projection(layer + name("self_attn.k_proj", "attn_k"), kv_width, hidden, block.k_bias);
    block.v_proj = projection(layer + name("self_attn.v_proj", "attn_v"), kv_width, hidden, block.v_bias);
    block.o_proj = projection(layer + name("self_attn.o_proj", "attn_output"), hidden, width, block.o_bias);
    refuse(layer + name("self_attn.q_norm.weight", "attn_q_norm.weight"), "a norm of the queries");
    refuse(layer + name("self_attn.k_norm.weight", "attn_k_norm.weight"), "a norm of the keys");

    block.window = settings_.window;
    block.rope_frequencies.assign(settings_.rope_frequencies.begin(), settings_.rope_frequencies.end());
    // Converters reorder the rows of q and k, so that the two values that turn together are neighbours.
    block.rope_interleaved = gguf_;
    weights_.skip(layer + "self_attn.rotary_emb.inv_freq");
    if (rope_divisors_.size > 0) return RescaledAttention{block, rope_divisors_};
    return block;
  }

  sdk::Mlp mlp(const std::string& layer) {
    refuse(layer + name("mlp.gate.weight", "ffn_gate_inp.weight"), "a mixture of experts");
    return {.up = matrix(layer + name("mlp.up_proj", "ffn_up"), settings_.mlp_width, settings_.hidden),
            .gate = matrix(layer + name("mlp.gate_proj", "ffn_gate"), settings_.mlp_width, settings_.hidden),
            .down = matrix(layer + name("mlp.down_proj", "ffn_down"), settings_.hidden, settings_.mlp_width),
            .activation = settings_.activation};
  }

  // One of attention's, which alone may have a bias.
  sdk::Matrix projection(const std::string& module, uint64_t rows, uint64_t cols, sdk::Vector& bias) {
    if (settings_.attention_bias.value_or(weights_.has(module + ".bias"))) {
      bias = weights_.vector(module + ".bias", {rows});
    } else {
      refuse(module + ".bias", "a bias without attention_bias");
    }
    return weights_.matrix(module, rows, cols);
  }

  sdk::Matrix matrix(const std::string& module, uint64_t rows, uint64_t cols) {
    refuse(module + ".bias", "a bias here");
    return weights_.matrix(module, rows, cols);
  }

  sdk::Vector norm(const std::string& module) {
    refuse(module + ".bias", "a bias here");
    return weights_.vector(module + ".weight", {settings_.hidden});
  }

  // The host only warns of a tensor that nobody takes, but without these the replies would be wrong.
  void refuse(const std::string& tensor, const std::string& what) const {
    if (weights_.has(tensor)) throw sdk::Error(TF_UNSUPPORTED, "tensor " + tensor + ": " + what + " is not supported");
  }

  std::string name(const char* in_safetensors, const char* in_gguf) const { return gguf_ ? in_gguf : in_safetensors; }

  sdk::Binder& weights_;
  bool gguf_;
  Settings settings_;
  sdk::Vector rope_divisors_;
};

sdk::Model describe(const Config& config, sdk::Binder& weights) { return ModelBinder(config, weights).bind(); }

constexpr std::array<sdk::Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "Llama"}}};

constexpr sdk::LanguageFamily kFamily{"Llama and Mistral: attention and gated MLPs", decline, describe, kProperties};

const sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::llama

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return tf::sdk::language_plugin(tf::llama::kFamily); }
