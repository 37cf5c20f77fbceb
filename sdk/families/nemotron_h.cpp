#include "sdk/families/nemotron_h.h"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "sdk/error.h"
#include "sdk/families/nemotron_h_gguf.h"

namespace tf::sdk::nemotron_h {
namespace {

constexpr std::string_view kOmni = "nemotron_h_omni";

bool is_omni(const Config& config) { return !is_gguf(config) && config.text("model_type") == kOmni; }

// Older configs have other names for some keys, and those win.
const char* key_in(const Config& text, const char* older, const char* current) {
  return text.has(older) ? older : current;
}

void check_supported(const Config& text) {
  for (const char* key : {"attention_bias", "mlp_bias", "mamba_proj_bias", "use_bias"}) text.require_off(key);
  text.require_text("mlp_hidden_act", "relu2");
  if (text.text("mamba_hidden_act", "silu") != "swish") text.require_text("mamba_hidden_act", "silu");
  text.require_absent("sliding_window");
  if (const auto limit = text.find(key_in(text, "mamba_dt_limit", "time_step_limit"))) {
    const std::vector<Config> ends = limit->items();
    // The host spells a bare Infinity as 1e308; no fp32 step can tell the difference.
    if (ends.size() != 2 || ends[0].as_number() != 0 || !(ends[1].as_number() >= std::numeric_limits<float>::max())) {
      limit->refuse(TF_UNSUPPORTED, "only [0, Infinity] is supported");
    }
  }
}

// Binds one block's mixer. Absent keys take transformers' defaults.
class MixerBinder {
 public:
  MixerBinder(const Config& text, const Layer& layer, Binder& weights, std::string prefix, uint32_t hidden)
      : text_(text), layer_(layer), weights_(weights), prefix_(std::move(prefix)), hidden_(hidden) {}

  Mixer bind() {
    if (layer_.kind == Kind::kMamba) return mamba();
    if (layer_.kind == Kind::kAttention) return attention();
    if (layer_.kind == Kind::kMoe) return moe();
    return mlp("", hidden_, size("intermediate_size", 21504));
  }

 private:
  const Config& source(const char* key) const {
    return layer_.overrides && layer_.overrides->has(key) ? *layer_.overrides : text_;
  }
  uint32_t size(const char* key, uint32_t fallback) const { return source(key).size(key, fallback); }
  Matrix matrix(const std::string& module, uint64_t rows, uint64_t cols) {
    return weights_.matrix(prefix_ + module, rows, cols);
  }
  Vector vector(const char* name, std::initializer_list<uint64_t> shape) {
    return weights_.vector(prefix_ + name, shape);
  }

  Mamba mamba() {
    Mamba block;
    block.heads = size("mamba_num_heads", 128);
    block.head_dim = size("mamba_head_dim", 64);
    block.groups = size(key_in(text_, "mamba_n_groups", "n_groups"), 8);
    block.state_size = size("ssm_state_size", 128);
    block.conv_taps = size(key_in(text_, "mamba_d_conv", "conv_kernel"), 4);
    text_.require_multiple("mamba_num_heads", block.heads, "n_groups", block.groups);
    // In 64 bits until the tensors have confirmed them.
    const uint64_t inner = uint64_t{block.heads} * block.head_dim;
    const uint64_t conv = inner + uint64_t{2} * block.groups * block.state_size;
    block.in_proj = matrix("in_proj", inner + conv + block.heads, hidden_);
    block.conv_weight = vector("conv1d.weight", {conv, 1, block.conv_taps});
    if (text_.flag(key_in(text_, "mamba_conv_bias", "use_conv_bias"), true))
      block.conv_bias = vector("conv1d.bias", {conv});
    block.dt_bias = vector("dt_bias", {block.heads});
    block.a_log = vector("A_log", {block.heads});
    block.skip = vector("D", {block.heads});
    block.gate_norm = vector("norm.weight", {inner});
    block.out_proj = matrix("out_proj", hidden_, inner);
    return block;
  }

  Attention attention() {
    Attention block;
    block.heads = size("num_attention_heads", 32);
    block.kv_heads = size("num_key_value_heads", 8);
    block.head_dim = size("head_dim", 128);
    text_.require_multiple("num_attention_heads", block.heads, "num_key_value_heads", block.kv_heads);
    const uint64_t width = uint64_t{block.heads} * block.head_dim;
    const uint64_t kv_width = uint64_t{block.kv_heads} * block.head_dim;
    block.q_proj = matrix("q_proj", width, hidden_);
    block.k_proj = matrix("k_proj", kv_width, hidden_);
    block.v_proj = matrix("v_proj", kv_width, hidden_);
    block.o_proj = matrix("o_proj", hidden_, width);
    return block;
  }

  Mlp mlp(const std::string& module, uint32_t outer, uint32_t inner) {
    return {matrix(module + "up_proj", inner, outer), std::nullopt, matrix(module + "down_proj", outer, inner)};
  }

  Moe moe() {
    const uint32_t experts = size("n_routed_experts", 8);
    Moe block = routing(experts);
    block.router = matrix("gate", experts, hidden_);
    block.router_bias = vector("gate.e_score_correction_bias", {experts});
    const uint32_t outer = size("moe_latent_size", hidden_);
    if (source("moe_latent_size").has("moe_latent_size")) {
      block.latent_in = matrix("fc1_latent_proj", outer, hidden_);
      block.latent_out = matrix("fc2_latent_proj", hidden_, outer);
    }
    const uint32_t inner = size("moe_intermediate_size", 7688);
    for (uint32_t expert = 0; expert < experts; ++expert) {
      block.experts.push_back(mlp(fmt::format("experts.{}.", expert), outer, inner));
      check_same_format(block.experts.front().up, block.experts.back().up);
      check_same_format(block.experts.front().down, block.experts.back().down);
    }
    const std::optional<Config> shared = text_.find("n_shared_experts");
    if (!shared || shared->as_integer(0, 1) == 1) {
      block.shared = mlp("shared_experts.", hidden_, size("moe_shared_expert_intermediate_size", 7688));
    }
    return block;
  }

  Moe routing(uint32_t experts) const {
    Moe block;
    block.top_k = size("num_experts_per_tok", 2);
    block.expert_groups = size("n_group", 1);
    block.kept_groups = size("topk_group", 1);
    block.normalize_weights = text_.flag("norm_topk_prob", true);
    block.routed_scale = static_cast<float>(text_.positive("routed_scaling_factor", 1));
    source("n_routed_experts").require_multiple("n_routed_experts", experts, "n_group", block.expert_groups);
    if (block.kept_groups > block.expert_groups) {
      source("topk_group")
          .at("topk_group")
          .refuse(TF_BAD_CHECKPOINT, fmt::format("n_group is only {}", block.expert_groups));
    }
    const uint32_t choices = experts / block.expert_groups * block.kept_groups;
    if (block.top_k > choices) {
      throw Error(TF_BAD_CHECKPOINT,
                  fmt::format("config.json: num_experts_per_tok is {}, but {}gate has only {} experts to choose from",
                              block.top_k, prefix_, choices));
    }
    return block;
  }

  static void check_same_format(const Matrix& first, const Matrix& other) {
    if (first.format == other.format) return;
    throw Error(TF_UNSUPPORTED, fmt::format("{} is {} but {} is {}; a layer's experts must share a format", other.name,
                                            format_name(other.format), first.name, format_name(first.format)));
  }

  const Config& text_;
  const Layer& layer_;
  Binder& weights_;
  std::string prefix_;
  uint32_t hidden_;
};

}  // namespace

bool is_gguf(const Config& config) { return config.has("general.architecture"); }

Config text_config(const Config& config) { return is_omni(config) ? config.at("llm_config") : config; }

std::optional<std::string> decline_unless(const Config& config, std::string_view model_type) {
  if (is_gguf(config)) return gguf::decline_unless(config, model_type);
  const std::string found = text_config(config).text("model_type");
  if (found == model_type) return std::nullopt;
  return fmt::format("the model type is \"{}\"{}, not \"{}\"", found,
                     is_omni(config) ? fmt::format(" inside \"{}\"", kOmni) : "", model_type);
}

Kind kind_of(const Config& name) {
  const std::string text = name.as_text();
  if (text == "mamba" || text == "linear_attention") return Kind::kMamba;
  if (text == "attention" || text == "full_attention") return Kind::kAttention;
  if (text == "moe") return Kind::kMoe;
  if (text == "mlp") return Kind::kMlp;
  name.refuse(TF_UNSUPPORTED, "the supported blocks are mamba, attention, moe and mlp");
}

std::vector<Layer> listed_layers(const Config& text) {
  std::vector<Layer> layers;
  if (const auto names = text.find(key_in(text, "layer_types", "layers_block_type"))) {
    for (const Config& name : names->items()) layers.push_back({kind_of(name), std::nullopt});
  } else if (const auto pattern = text.find("hybrid_override_pattern")) {
    constexpr std::string_view kLetters = "M*E-";  // in the order of Kind
    for (const char letter : pattern->as_text()) {
      const size_t kind = kLetters.find(letter);
      if (kind == std::string_view::npos) pattern->refuse(TF_UNSUPPORTED, "the supported blocks are M, *, E and -");
      layers.push_back({static_cast<Kind>(kind), std::nullopt});
    }
  }
  return layers;
}

std::vector<Layer> configured_layers(const Config& text) {
  std::vector<Layer> listed = listed_layers(text);
  const std::optional<Config> block_configs = text.find("block_configs");
  if (!block_configs) return listed;

  const std::vector<Config> blocks = block_configs->items();
  if (!listed.empty() && listed.size() != blocks.size()) {
    block_configs->refuse(TF_BAD_CHECKPOINT, "it has " + std::to_string(blocks.size()) +
                                                 " blocks where layers_block_type has " +
                                                 std::to_string(listed.size()));
  }
  std::vector<Layer> layers;
  for (const Config& block : blocks) {
    const Config type = block.at("block_type");
    const Kind kind = kind_of(type);
    if (!listed.empty() && listed[layers.size()].kind != kind)
      type.refuse(TF_BAD_CHECKPOINT, "layers_block_type says otherwise");
    layers.push_back({kind, block});
  }
  return layers;
}

Block bind_block(const Config& text, const Layer& layer, Binder& weights, const std::string& prefix, uint32_t hidden) {
  return {weights.vector(prefix + "norm.weight", {hidden}),
          MixerBinder(text, layer, weights, prefix + "mixer.", hidden).bind()};
}

Model describe(const Config& config, const std::vector<Layer>& layers, Binder& weights) {
  if (is_gguf(config)) return gguf::describe(config, weights);
  const Config text = text_config(config);
  check_supported(text);
  if (layers.empty())
    throw Error(TF_BAD_CHECKPOINT, "config.json lists no blocks: layers_block_type is missing or empty");
  const uint32_t hidden = text.size("hidden_size", 4096);
  const uint32_t vocab = text.size("vocab_size", 131072);
  const std::string root = is_omni(config) ? "language_model." : "";
  const bool renamed = weights.has(root + "model.embeddings.weight") || weights.has(root + "model.norm_f.weight");
  const std::string trunk = root + (renamed ? "model." : "backbone.");

  Model model;
  model.max_context = text.size("max_position_embeddings", 4096);
  model.norm_epsilon = static_cast<float>(text.positive("layer_norm_epsilon", 1e-5));
  model.embeddings = weights.matrix(trunk + "embeddings", vocab, hidden);
  for (const Layer& layer : layers) {
    const std::string prefix = fmt::format("{}layers.{}.", trunk, model.blocks.size());
    model.blocks.push_back(bind_block(text, layer, weights, prefix, hidden));
  }
  model.head.norm = weights.vector(trunk + "norm_f.weight", {hidden});
  const bool tied = text.flag("tie_word_embeddings", false) && !weights.has(root + "lm_head.weight");
  model.head.projection = tied ? model.embeddings : weights.matrix(root + "lm_head", vocab, hidden);
  weights.skip_prefixes({"vision_model.", "vision_projector", "mlp1.", "mtp.", "language_model.mtp."});
  return model;
}

}  // namespace tf::sdk::nemotron_h
