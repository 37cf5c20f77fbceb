// As much of Qwen2-MoE, Qwen3-Next and Gemma 2 as the toys of test_families.py use.
#include <array>
#include <cmath>

#include "sdk/engine/language_plugin.h"
#include "sdk/ops/rowwise.h"
#include "soft_cap.h"

namespace {

using namespace tf::sdk;

struct ScaleEmbedding {
  float scale;

  void lower(Builder& build, const Rows& x) const {
    build.add("scale", Rowwise{.input = x, .scale = scale, .output = x});
  }
};

// x += rms_norm(mixer(norm(x))).
struct NormedResidual {
  Vector gain;

  void lower(Builder& build, const Norm& norm, const Mixer& mixer, const Rows& x) const {
    const Rows mixed = build.rows(x.width);
    build.add("clear", Rowwise{.output = mixed});
    mixer.lower(build, norm.lower(build, x), mixed);
    build.add("post_norm", Rowwise{.input = mixed,
                                   .gain = build.floats("post_norm", gain, x.width),
                                   .epsilon = build.norm_epsilon,
                                   .accumulate = true,
                                   .output = x});
  }
};

struct CapLogits {
  float cap;

  void lower(Builder& build, const Rows& logits) const { build.add("soft_cap", SoftCap{logits, cap}); }
};

struct Reader {
  const Config& config;
  Binder& weights;
  const std::string type = config.text("model_type");
  const bool qwen2 = type == "qwen2_moe";
  const bool qwen3 = type == "qwen3_next";
  const bool gemma = type == "gemma2";
  const uint32_t hidden = config.size("hidden_size");

  Vector gain(const std::string& module, uint32_t size) const {
    Vector stored = weights.vector(module + ".weight", {size});
    stored.offset = qwen2 ? 0 : 1;
    return stored;
  }

  Attention attention(const std::string& prefix, bool sliding) const {
    Attention block{.heads = config.size("num_attention_heads"), .kv_heads = config.size("num_key_value_heads")};
    block.head_dim = config.size("head_dim", hidden / block.heads);
    block.output_gate = qwen3;
    const uint32_t width = block.heads * block.head_dim;
    const uint32_t kv_width = block.kv_heads * block.head_dim;
    block.q_proj = weights.matrix(prefix + "q_proj", block.output_gate ? 2 * width : width, hidden);
    block.k_proj = weights.matrix(prefix + "k_proj", kv_width, hidden);
    block.v_proj = weights.matrix(prefix + "v_proj", kv_width, hidden);
    block.o_proj = weights.matrix(prefix + "o_proj", hidden, width);
    const Config rope = config.at("rope_parameters");
    const double turned = block.head_dim * rope.positive("partial_rotary_factor", 1);
    for (uint32_t i = 0; i < turned; i += 2) {
      block.rope_frequencies.push_back(static_cast<float>(std::pow(rope.positive("rope_theta"), -(i / turned))));
    }
    if (qwen2) {
      block.q_bias = weights.vector(prefix + "q_proj.bias", {width});
      block.k_bias = weights.vector(prefix + "k_proj.bias", {kv_width});
      block.v_bias = weights.vector(prefix + "v_proj.bias", {kv_width});
    }
    if (qwen3) {
      block.q_norm = gain(prefix + "q_norm", block.head_dim);
      block.k_norm = gain(prefix + "k_norm", block.head_dim);
    }
    if (gemma) block.scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar"));
    if (sliding) block.window = config.size("sliding_window");
    return block;
  }

  Mlp mlp(const std::string& prefix, const char* width_key) const {
    const uint32_t width = config.size(width_key);
    return {.up = weights.matrix(prefix + "up_proj", width, hidden),
            .gate = weights.matrix(prefix + "gate_proj", width, hidden),
            .down = weights.matrix(prefix + "down_proj", hidden, width),
            .activation = gemma ? Activation::kGeluTanh : Activation::kSilu};
  }

  Moe moe(const std::string& prefix) const {
    Moe block{.top_k = config.size("num_experts_per_tok"),
              .normalize_weights = config.flag("norm_topk_prob", false),
              .router = weights.matrix(prefix + "gate", config.size("num_experts"), hidden),
              .shared = mlp(prefix + "shared_expert.", "shared_expert_intermediate_size"),
              .shared_gate = weights.matrix(prefix + "shared_expert_gate", 1, hidden),
              .scoring = Scoring::kSoftmax};
    for (uint32_t i = 0; i < block.router.rows; ++i) {
      block.experts.push_back(mlp(prefix + "experts." + std::to_string(i) + ".", "moe_intermediate_size"));
    }
    return block;
  }

  void add_layer(const std::string& layer, bool sliding, std::vector<Block>& blocks) const {
    const auto norm = [&](const char* name) { return gain(layer + name + "_layernorm", hidden); };
    const Attention first = attention(layer + "self_attn.", sliding);
    const Mixer second = qwen2 ? Mixer(moe(layer + "mlp.")) : Mixer(mlp(layer + "mlp.", "intermediate_size"));
    if (gemma) {
      blocks.push_back({norm("input"), first, NormedResidual{norm("post_attention")}});
      blocks.push_back({norm("pre_feedforward"), second, NormedResidual{norm("post_feedforward")}});
    } else {
      blocks.push_back({norm("input"), first});
      blocks.push_back({norm("post_attention"), second});
    }
  }
};

std::optional<std::string> decline(const Config& config) {
  const std::string type = config.text("model_type", "");
  if (type == "qwen2_moe" || type == "qwen3_next" || type == "gemma2") return std::nullopt;
  return "the model type is none of the toys'";
}

Model describe(const Config& config, Binder& weights) {
  const Reader read{config, weights};
  const uint32_t vocab = config.size("vocab_size");
  Model model{.max_context = config.size("max_position_embeddings"),
              .norm_epsilon = static_cast<float>(config.positive("rms_norm_eps")),
              .embeddings = weights.matrix("model.embed_tokens", vocab, read.hidden)};
  for (const Config& kind : config.at("layer_types").items()) {
    const std::string layer = "model.layers." + std::to_string(model.blocks.size() / 2) + ".";
    read.add_layer(layer, kind.as_text() == "sliding_attention", model.blocks);
  }
  model.head = {read.gain("model.norm", read.hidden), weights.matrix("lm_head", vocab, read.hidden)};
  if (read.gemma) {
    model.finish_embedding = ScaleEmbedding{std::sqrt(static_cast<float>(read.hidden))};
    model.head.finish = CapLogits{static_cast<float>(config.positive("final_logit_softcapping"))};
  }
  return model;
}

constexpr std::array<Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "Toys"}}};
constexpr LanguageFamily kFamily{"Families that use the blocks' options", decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return language_plugin(kFamily); }
