// The settings of a GGUF: sizes from its tensors, the rest from its metadata. Absent keys take llama.cpp's defaults.
#include <string>

#include "plugins/llama/settings.h"
#include "sdk/families/gguf_heads.h"

namespace tf::llama {
namespace {

using sdk::Config;

// For a key that may be left out, and otherwise has one supported value.
void require_value(const Config& metadata, const std::string& key, uint32_t supported, const std::string& meaning) {
  const std::optional<Config> value = metadata.find(key);
  if (value && value->as_number() != supported) {
    value->refuse(TF_UNSUPPORTED, "only " + std::to_string(supported) + " is supported: " + meaning);
  }
}

// Llama 3's scaling is not here, but in the tensor rope_freqs.weight.
double rope_factor(const Config& metadata) {
  require_value(metadata, "llama.rope.scaling.attn_factor", 1, "RoPE only turns");
  const std::string type = metadata.text("llama.rope.scaling.type", "linear");
  if (type == "none") return 1;
  if (type != "linear") {
    metadata.at("llama.rope.scaling.type").refuse(TF_UNSUPPORTED, "the supported kinds are none and linear");
  }
  const char* key = metadata.has("llama.rope.scaling.factor") ? "llama.rope.scaling.factor" : "llama.rope.scale_linear";
  return metadata.has(key) && metadata.at(key).as_number() != 0 ? metadata.positive(key) : 1;
}

}  // namespace

Settings read_gguf(const Config& metadata, const sdk::Binder& weights) {
  require_value(metadata, "llama.expert_count", 0, "a mixture of experts, such as Mixtral, is not served");
  metadata.require_absent("llama.attention.sliding_window_pattern");
  metadata.require_absent("llama.attention.scale");
  if (!metadata.flag("llama.attention.causal", true)) {
    metadata.at("llama.attention.causal").refuse(TF_UNSUPPORTED, "only true is supported");
  }

  Settings settings;
  settings.vocab = weights.extent("token_embd.weight", 1);
  settings.hidden = weights.extent("token_embd.weight", 0);
  settings.layers = metadata.size("llama.block_count");
  settings.max_context = metadata.size("llama.context_length");
  settings.norm_epsilon = static_cast<float>(metadata.positive("llama.attention.layer_norm_rms_epsilon"));
  settings.tied_head = true;
  settings.mlp_width = weights.extent("blk.0.ffn_up.weight", 1);

  const sdk::AttentionHeads sizes = sdk::gguf_heads(metadata, weights, 0);
  settings.heads = sizes.heads;
  settings.kv_heads = sizes.kv_heads;
  settings.head_dim = sizes.head_dim;
  metadata.require_multiple("llama.attention.key_length", settings.head_dim, "a rotated pair", 2);
  require_value(metadata, "llama.attention.value_length", settings.head_dim, "values are as long as keys");
  require_value(metadata, "llama.rope.dimension_count", settings.head_dim, "the whole head turns");
  if (const std::optional<Config> window = metadata.find("llama.attention.sliding_window")) {
    settings.window = window->as_integer(0, sdk::kMaxSize);
  }
  settings.rope_frequencies =
      rope_frequencies(settings.head_dim, metadata.positive("llama.rope.freq_base", 10000), rope_factor(metadata));
  return settings;
}

}  // namespace tf::llama
