// The settings in a GGUF's metadata. Absent keys take llama.cpp's defaults.
#include <string>

#include "plugins/qwen/settings.h"

namespace tf::qwen {
namespace {

using sdk::Config;

// The metadata under the architecture's name.
class Keys {
 public:
  Keys(const Architecture& architecture, const Config& metadata)
      : prefix_(std::string(architecture.gguf) + "."), metadata_(metadata) {}

  std::optional<Config> find(const char* key) const { return metadata_.find(prefix_ + key); }
  Config at(const char* key) const { return metadata_.at(prefix_ + key); }
  uint32_t size(const char* key, std::optional<uint32_t> fallback = {}) const {
    return metadata_.size(prefix_ + key, fallback);
  }
  double positive(const char* key, std::optional<double> fallback = {}) const {
    return metadata_.positive(prefix_ + key, fallback);
  }

  // For keys of which 0 means that they are not set.
  bool is_set(const char* key) const { return find(key) && at(key).as_number() != 0; }
  void require_unset(const char* key) const {
    if (is_set(key)) at(key).refuse(TF_UNSUPPORTED, "only 0 is supported");
  }
  void require_multiple(const char* key, uint32_t value, const char* divisor_key, uint32_t divisor) const {
    metadata_.require_multiple(prefix_ + key, value, divisor_key, divisor);
  }

 private:
  std::string prefix_;
  Config metadata_;
};

Rope read_rope(const Keys& keys, const Settings& settings) {
  Rope rope{.dim = settings.head_dim, .theta = keys.positive("rope.freq_base", 10000)};
  if (const std::optional<Config> dim = keys.find("rope.dimension_count")) {
    rope.dim = dim->as_integer(settings.generation == Generation::k35 ? 2 : settings.head_dim, settings.head_dim);
  }
  keys.require_multiple("rope.dimension_count", rope.dim, "a rotated pair", 2);
  keys.require_unset("rope.scaling.yarn_log_multiplier");
  for (const char* key : {"rope.scaling.yarn_ext_factor", "rope.scaling.yarn_attn_factor"}) {
    if (keys.find(key)) keys.at(key).refuse(TF_UNSUPPORTED, "only YaRN's own blend and magnitude are supported");
  }

  const std::optional<Config> named = keys.find("rope.scaling.type");
  const std::string kind = named ? named->as_text() : "linear";
  if (kind != "none" && kind != "linear" && kind != "yarn") {
    keys.at("rope.scaling.type").refuse(TF_UNSUPPORTED, "the supported kinds are none, linear and yarn");
  }
  if (kind != "none" && keys.is_set("rope.scaling.factor")) rope.factor = keys.positive("rope.scaling.factor");
  if (kind == "yarn") {
    rope.trained_context = keys.size("rope.scaling.original_context_length", settings.max_context);
    rope.fast_turns = keys.positive("rope.scaling.yarn_beta_fast", rope.fast_turns);
    rope.slow_turns = keys.positive("rope.scaling.yarn_beta_slow", rope.slow_turns);
    rope.magnitude = rope.yarn_magnitude();
  }
  rope.magnitude *= keys.positive("rope.scaling.attn_factor", 1);
  return rope;
}

void read_attention(const Keys& keys, const sdk::Binder& weights, Settings& settings) {
  if (const std::optional<Config> causal = keys.find("attention.causal"); causal && !causal->as_flag()) {
    causal->refuse(TF_UNSUPPORTED, "only true is supported");
  }
  keys.require_unset("attention.scale");
  settings.heads = keys.size("attention.head_count");
  settings.kv_heads = keys.size("attention.head_count_kv", settings.heads);
  keys.require_multiple("attention.head_count", settings.heads, "head_count_kv", settings.kv_heads);
  settings.head_dim = keys.size("attention.key_length", settings.hidden / settings.heads);
  settings.qkv_bias = weights.has("blk.0.attn_q.bias");
  settings.output_bias = weights.has("blk.0.attn_output.bias");
  settings.rope = read_rope(keys, settings);
}

// They borrow Mamba's keys. The converter moves the value heads, so that they take the key heads in turn.
void read_delta_nets(const Keys& keys, Settings& settings) {
  const uint32_t heads = keys.size("ssm.time_step_rank");
  const uint32_t width = keys.size("ssm.inner_size");
  settings.delta = {keys.size("ssm.group_count"), heads, keys.size("ssm.state_size"), width / heads, true};
  keys.require_multiple("ssm.inner_size", width, "time_step_rank", heads);
  keys.require_multiple("ssm.time_step_rank", heads, "group_count", settings.delta.key_heads);
  settings.conv_taps = keys.size("ssm.conv_kernel");
}

void read_experts(const Keys& keys, Settings& settings) {
  settings.experts = keys.size("expert_count");
  settings.top_k = keys.at("expert_used_count").as_integer(1, settings.experts);
  settings.expert_width = keys.size("expert_feed_forward_length");
  if (settings.generation == Generation::k35) settings.shared_width = keys.size("expert_shared_feed_forward_length");
  if (keys.is_set("expert_weights_scale") && keys.positive("expert_weights_scale") != 1) {
    keys.at("expert_weights_scale").refuse(TF_UNSUPPORTED, "only 1 is supported");
  }
}

}  // namespace

Settings read_gguf(const Architecture& architecture, const Config& metadata, const sdk::Binder& weights) {
  const Keys keys(architecture, metadata);
  Settings settings;
  settings.generation = architecture.generation;
  settings.gguf = true;
  settings.vocab = weights.has("token_embd.weight") ? weights.extent("token_embd.weight", 1) : 0;
  settings.hidden = keys.size("embedding_length");
  settings.layers = keys.size("block_count");
  if (const std::optional<Config> mtp = keys.find("nextn_predict_layers")) {
    settings.layers -= mtp->as_integer(0, settings.layers - 1);
  }
  settings.max_context = keys.size("context_length");
  settings.norm_epsilon = static_cast<float>(keys.positive("attention.layer_norm_rms_epsilon"));
  settings.tied_head = true;
  if (!architecture.has_experts || keys.is_set("feed_forward_length"))
    settings.mlp_width = keys.size("feed_forward_length");
  read_attention(keys, weights, settings);
  if (settings.generation == Generation::k35) read_delta_nets(keys, settings);
  if (architecture.has_experts) read_experts(keys, settings);
  return settings;
}

}  // namespace tf::qwen
