// The settings in a config.json. Sizes must be given; other absent keys take transformers' defaults.
#include <algorithm>
#include <string>

#include "plugins/qwen/settings.h"

namespace tf::qwen {
namespace {

using sdk::Config;

void read_yarn(const Config& keys, uint32_t max_context, Rope& rope) {
  keys.require_absent("mscale_all_dim");
  rope.trained_context = keys.size("original_max_position_embeddings", max_context);
  rope.factor = keys.positive("factor", static_cast<double>(max_context) / rope.trained_context);
  rope.fast_turns = keys.positive("beta_fast", rope.fast_turns);
  rope.slow_turns = keys.positive("beta_slow", rope.slow_turns);
  rope.whole_pairs = keys.flag("truncate", true);
  rope.magnitude = keys.positive("attention_factor", rope.yarn_magnitude());
}

Rope read_rope(const Config& config, const Settings& settings) {
  // A rope_scaling is an older config's, or was added by hand, as Qwen's model cards tell for long contexts.
  const Config parameters = config.find("rope_parameters").value_or(config);
  const Config scaling = config.find("rope_scaling").value_or(parameters);
  const auto positive = [&](const char* key, double fallback) {
    return scaling.positive(key, parameters.positive(key, config.positive(key, fallback)));
  };

  Rope rope{.theta = positive("rope_theta", 10000)};
  const bool may_be_partial = settings.generation == Generation::k35;
  const double share = positive("partial_rotary_factor", may_be_partial ? 0.25 : 1);
  for (const Config& place : {scaling, parameters, config}) {
    if ((share > 1 || (share < 1 && !may_be_partial)) && place.has("partial_rotary_factor")) {
      place.at("partial_rotary_factor")
          .refuse(TF_UNSUPPORTED, may_be_partial ? "must be at most 1" : "only 1 is supported");
    }
  }
  rope.dim = static_cast<uint32_t>(settings.head_dim * share);
  config.require_multiple("head_dim times partial_rotary_factor", rope.dim, "a rotated pair", 2);

  const char* kind_key = scaling.has("rope_type") ? "rope_type" : "type";
  const std::string kind = scaling.text(kind_key, "default");
  if (kind == "yarn") {
    read_yarn(scaling, settings.max_context, rope);
  } else if (kind == "linear") {
    rope.factor = scaling.positive("factor");
  } else if (kind != "default" && kind != "mrope") {
    scaling.at(kind_key).refuse(TF_UNSUPPORTED, "the supported kinds are default, mrope, linear and yarn");
  }
  return rope;
}

void read_windows(const Architecture& architecture, const Config& config, Settings& settings) {
  const std::string other_kind = settings.generation == Generation::k35 ? "linear_attention" : "sliding_attention";
  std::vector<std::string> kinds;
  if (const std::optional<Config> listed = config.find("layer_types")) {
    for (const Config& kind : listed->items()) {
      kinds.push_back(kind.as_text());
      if (kinds.back() != "full_attention" && kinds.back() != other_kind) {
        kind.refuse(TF_UNSUPPORTED, "the supported kinds are full_attention and " + other_kind);
      }
    }
    if (kinds.size() != settings.layers) listed->refuse(TF_BAD_CHECKPOINT, "must have num_hidden_layers entries");
  }
  if (settings.generation == Generation::k35 || !config.flag("use_sliding_window", false)) return;

  // Here null is not the same as absent: it turns the window off.
  const bool is_given =
      std::ranges::count(config.members(), "sliding_window", [](const auto& at) { return at.first; }) > 0;
  settings.window = config.size("sliding_window", is_given ? 0 : 4096);
  const std::optional<Config> unwindowed = config.find("max_window_layers");
  const uint32_t first = unwindowed ? unwindowed->as_integer(0, sdk::kMaxSize) : 28;
  for (uint32_t i = 0; i < settings.layers; ++i) {
    if (architecture.has_experts || (kinds.empty() ? i >= first : kinds[i] == "sliding_attention")) {
      settings.windowed_layers.push_back(i);
    }
  }
}

void read_attention(const Architecture& architecture, const Config& config, Settings& settings) {
  settings.heads = config.size("num_attention_heads");
  settings.kv_heads = config.size("num_key_value_heads", settings.heads);
  config.require_multiple("num_attention_heads", settings.heads, "num_key_value_heads", settings.kv_heads);
  uint32_t usual_dim = settings.hidden / settings.heads;
  if (settings.generation == Generation::k3 && !architecture.has_experts) usual_dim = 128;
  if (settings.generation == Generation::k35) usual_dim = 256;
  settings.head_dim = config.size("head_dim", usual_dim);
  settings.output_bias = settings.generation != Generation::k2 && config.flag("attention_bias", false);
  settings.qkv_bias = settings.generation == Generation::k2 || settings.output_bias;
  settings.rope = read_rope(config, settings);
  read_windows(architecture, config, settings);
}

void read_delta_nets(const Config& config, Settings& settings) {
  if (!config.flag("attn_output_gate", true))
    config.at("attn_output_gate").refuse(TF_UNSUPPORTED, "only true is supported");
  if (const std::string gate = config.text("output_gate_type", "silu"); gate != "silu" && gate != "swish") {
    config.at("output_gate_type").refuse(TF_UNSUPPORTED, "only silu, or swish, is supported");
  }
  settings.delta = {.key_heads = config.size("linear_num_key_heads"),
                    .value_heads = config.size("linear_num_value_heads"),
                    .key_dim = config.size("linear_key_head_dim"),
                    .value_dim = config.size("linear_value_head_dim")};
  config.require_multiple("linear_num_value_heads", settings.delta.value_heads, "linear_num_key_heads",
                          settings.delta.key_heads);
  settings.conv_taps = config.size("linear_conv_kernel_dim");
}

void read_experts(const Config& config, Settings& settings) {
  settings.experts = config.size(config.has("num_local_experts") ? "num_local_experts" : "num_experts");
  settings.top_k = config.at("num_experts_per_tok").as_integer(1, settings.experts);
  settings.expert_width = config.size("moe_intermediate_size");
  if (settings.generation == Generation::k35) {
    settings.shared_width = config.size("shared_expert_intermediate_size");
  } else if (config.text("model_type", "") == "qwen3_moe") {
    settings.normalize_weights = config.flag("norm_topk_prob", false);
  }
}

}  // namespace

Settings read_config_json(const Architecture& architecture, const Config& whole) {
  const Config config = whole.find("text_config").value_or(whole);
  config.require_text("hidden_act", "silu");
  config.require_absent("dual_chunk_attention_config");
  if (!config.flag("is_causal", true)) config.at("is_causal").refuse(TF_UNSUPPORTED, "only true is supported");

  Settings settings;
  settings.generation = architecture.generation;
  settings.vocab = config.size("vocab_size");
  settings.hidden = config.size("hidden_size");
  settings.layers = config.size("num_hidden_layers");
  settings.max_context = config.size("max_position_embeddings", 32768);
  settings.norm_epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6));
  settings.tied_head = whole.flag("tie_word_embeddings", false) || config.flag("tie_word_embeddings", false);
  if (!architecture.has_experts || config.has("intermediate_size"))
    settings.mlp_width = config.size("intermediate_size");
  read_attention(architecture, config, settings);
  if (settings.generation == Generation::k35) read_delta_nets(config, settings);
  if (architecture.has_experts) read_experts(config, settings);
  return settings;
}

}  // namespace tf::qwen
