#include "sdk/drafters/lilicorr/lilicorr.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "sdk/base/limits.h"
#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/error.h"

namespace tf::sdk {
namespace {

constexpr const char* kArchitecture = "LiLiCorrDraftModel";

Config own_config(const tf_checkpoint& checkpoint) {
  const std::optional<Config> config = Config::read(checkpoint, "config.json");
  const std::optional<Config> listed = config ? config->find("architectures") : std::nullopt;
  if (!config || !listed ||
      std::ranges::none_of(listed->items(), [](const Config& name) { return name.as_text() == kArchitecture; })) {
    throw Error(TF_NOT_SERVED, fmt::format("it has no config.json that lists the architecture {}, the only kind served",
                                           kArchitecture));
  }
  return *config;
}

void require_same(const Config& config, std::string_view key, uint32_t of_model) {
  if (config.size(key) == of_model) return;
  config.at(key).refuse(TF_BAD_CHECKPOINT, fmt::format("the model's is {}: it was made for another model", of_model));
}

std::vector<uint32_t> read_taps(const Config& config, const Config& ids, const Model& model) {
  const std::string reason = fmt::format("the model has {} blocks: it was made for another model", model.blocks.size());
  // Bolt's drafter says 0.
  const std::optional<Config> blocks = config.find("num_target_layers");
  if (blocks && blocks->as_integer(0, kMaxSize) != 0 && blocks->as_integer(0, kMaxSize) != model.blocks.size()) {
    blocks->refuse(TF_BAD_CHECKPOINT, reason);
  }
  std::vector<uint32_t> taps;
  for (const Config& id : ids.items()) {
    taps.push_back(id.as_integer(0, kMaxSize));
    if (taps.back() >= model.blocks.size()) id.refuse(TF_BAD_CHECKPOINT, reason);
  }
  if (taps.empty()) ids.refuse(TF_BAD_CHECKPOINT, "at least one block is needed");
  return taps;
}

std::vector<float> rope_frequencies(const Config& config, uint32_t head_dim) {
  config.require_absent("rope_scaling");
  config.require_multiple("head_dim", head_dim, "a pair", 2);
  const Config rope = config.find("rope_parameters").value_or(config);
  rope.require_text("rope_type", "default");
  const double theta = rope.positive("rope_theta");
  std::vector<float> frequencies(head_dim / 2);
  for (uint32_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = static_cast<float>(std::pow(theta, -2.0 * i / head_dim));
  }
  return frequencies;
}

class Reader {
 public:
  Reader(const tf_checkpoint& checkpoint, const Model& model, const tf_plan_report* report)
      : config_(own_config(checkpoint)),
        settings_(config_.at("dflash_config")),
        weights_(checkpoint, config_, report),
        model_(model),
        hidden_(model.hidden()) {}

  LiLiCorr read() {
    require_same(config_, "hidden_size", hidden_);
    require_same(config_, "vocab_size", model_.vocab());
    config_.require_text("hidden_act", "silu");
    config_.require_off("attention_bias");
    settings_.require_off("causal");

    LiLiCorr drafter;
    drafter.block_rows = config_.at("block_size").as_integer(2, kMaxDraftDepth + 1);
    drafter.mask_token = static_cast<int32_t>(settings_.at("mask_token_id").as_integer(0, model_.vocab() - 1));
    const Config window =
        settings_.has("swa_window_size") ? settings_.at("swa_window_size") : config_.at("sliding_window");
    drafter.window = std::min(window.as_integer(drafter.block_rows, kMaxSize), model_.max_context + drafter.block_rows);
    drafter.norm_epsilon = static_cast<float>(config_.positive("rms_norm_eps"));
    drafter.taps = read_taps(config_, settings_.at("target_layer_ids"), model_);
    drafter.context_proj = weights_.matrix("fc", hidden_, drafter.taps.size() * hidden_);
    drafter.context_norm = gain("hidden_norm", hidden_);
    for (uint32_t i = 0; i < config_.size("num_hidden_layers"); ++i) {
      drafter.layers.push_back(layer(fmt::format("layers.{}.", i)));
    }
    drafter.final_norm = gain("norm", hidden_);
    if (weights_.has("lm_head.weight") || declared("has_own_lm_head")) {
      drafter.head = weights_.matrix("lm_head", model_.vocab(), hidden_);
    }
    drafter.corrector = corrector("lilicorr.", drafter.slots());
    return drafter;
  }

 private:
  bool declared(std::string_view key) const { return config_.flag(key, false) || settings_.flag(key, false); }

  Vector gain(const std::string& module, uint64_t width) { return weights_.vector(module + ".weight", {width}); }

  Affine affine(const std::string& module, uint64_t rows, uint64_t cols) {
    return {weights_.matrix(module, rows, cols), weights_.vector(module + ".bias", {rows})};
  }

  BlockConv conv(const std::string& module) {
    const uint32_t group = settings_.size("conv_group_size");
    settings_.require_multiple("hidden_size", hidden_, "conv_group_size", group);
    if (settings_.size("conv_kernel_size") != BlockConv::kTaps) {
      settings_.at("conv_kernel_size").refuse(TF_UNSUPPORTED, "only 2 taps are supported");
    }
    return {
        weights_.vector(module + ".base_kernel", {2, BlockConv::kTaps, hidden_}),
        weights_.matrix(module + ".kernel_projection", uint64_t{2} * BlockConv::kTaps * (hidden_ / group), hidden_)};
  }

  Attention attention(const std::string& prefix) {
    Attention part;
    part.heads = config_.size("num_attention_heads");
    part.kv_heads = config_.size("num_key_value_heads");
    part.head_dim = config_.size("head_dim");
    config_.require_multiple("num_attention_heads", part.heads, "num_key_value_heads", part.kv_heads);
    const uint64_t width = uint64_t{part.heads} * part.head_dim;
    const uint64_t kv_width = uint64_t{part.kv_heads} * part.head_dim;
    part.q_proj = weights_.matrix(prefix + "q_proj", width, hidden_);
    part.k_proj = weights_.matrix(prefix + "k_proj", kv_width, hidden_);
    part.v_proj = weights_.matrix(prefix + "v_proj", kv_width, hidden_);
    part.o_proj = weights_.matrix(prefix + "o_proj", hidden_, width);
    part.rope_frequencies = rope_frequencies(config_, part.head_dim);
    return part;
  }

  LiLiCorr::Layer layer(const std::string& prefix) {
    LiLiCorr::Layer part;
    part.attention_norm = gain(prefix + "input_layernorm", hidden_);
    part.attention_conv = conv(prefix + "attention_conv");
    part.attention = attention(prefix + "self_attn.");
    part.attention.q_norm = gain(prefix + "self_attn.q_norm", part.attention.head_dim);
    part.attention.k_norm = gain(prefix + "self_attn.k_norm", part.attention.head_dim);
    const std::string sinks = prefix + "self_attn.attention_sink_bias";
    if (weights_.has(sinks) || declared("attention_sink_bias"))
      part.sinks = weights_.vector(sinks, {part.attention.heads});
    part.mlp_norm = gain(prefix + "post_attention_layernorm", hidden_);
    part.mlp_conv = conv(prefix + "mlp_conv");
    const uint32_t inner = config_.size("intermediate_size");
    part.mlp = {weights_.matrix(prefix + "mlp.up_proj", inner, hidden_),
                weights_.matrix(prefix + "mlp.gate_proj", inner, hidden_),
                weights_.matrix(prefix + "mlp.down_proj", hidden_, inner)};
    return part;
  }

  Corrector::Layer corrector_layer(const std::string& prefix, uint32_t width) {
    const double ratio = settings_.positive("lilicorr_mlp_ratio");
    const auto inner = static_cast<uint32_t>(std::min<double>(ratio * width, kMaxSize));
    // This matrix is no module's `.weight`, and so is never quantized.
    const Vector joint = weights_.vector(prefix + "attn.in_proj_weight", {uint64_t{3} * width, width});
    return {gain(prefix + "attn_norm", width),
            {{prefix + "attn.in_proj_weight", joint.format, 3 * width, width, joint.data},
             weights_.vector(prefix + "attn.in_proj_bias", {uint64_t{3} * width})},
            affine(prefix + "attn.out_proj", width, width),
            gain(prefix + "mlp_norm", width),
            affine(prefix + "mlp.up_proj", inner, width),
            affine(prefix + "mlp.down_proj", width, inner)};
  }

  Corrector corrector(const std::string& prefix, uint32_t slots) {
    const uint32_t width = settings_.size("lilicorr_hidden_size");
    const uint32_t factor_width = settings_.size("lilicorr_factor_dim");
    Corrector part;
    part.candidates = settings_.at("lilicorr_candidate_topk").as_integer(2, std::min(kMaxCandidates, model_.vocab()));
    part.heads = settings_.size("lilicorr_num_heads");
    settings_.require_multiple("lilicorr_hidden_size", width, "lilicorr_num_heads", part.heads);
    part.score_scale = static_cast<float>(settings_.positive("lilicorr_logit_scale"));
    part.least_length = static_cast<float>(settings_.positive("lilicorr_vector_eps"));
    part.feature_gain = gain(prefix + "feature_norm", Corrector::kFeatures);
    part.feature_bias = weights_.vector(prefix + "feature_norm.bias", {Corrector::kFeatures});
    part.feature_up = affine(prefix + "feature_mlp.up_proj", width, Corrector::kFeatures);
    part.feature_down = affine(prefix + "feature_mlp.down_proj", width, width);
    part.token_proj = affine(prefix + "token_proj", width, hidden_);
    part.hidden_proj = affine(prefix + "pass_hidden_proj", width, hidden_);
    part.slot_embedding = weights_.vector(prefix + "slot_embedding", {1, 1, slots, 1, width});
    part.rank_embedding = weights_.vector(prefix + "rank_embedding", {1, 1, 1, part.candidates, width});
    part.relative_slot_bias = weights_.vector(prefix + "relative_slot_bias", {part.heads, 2 * slots + 1});
    part.same_slot_bias = weights_.vector(prefix + "same_slot_bias", {part.heads});
    for (uint32_t i = 0; i < settings_.size("lilicorr_num_layers"); ++i) {
      part.layers.push_back(corrector_layer(fmt::format("{}layers.{}.", prefix, i), width));
    }
    part.output_norm = gain(prefix + "output_norm", width);
    part.context_proj = affine(prefix + "context_proj", width, hidden_);
    part.anchor_norm = gain(prefix + "anchor_norm", width);
    part.factor_proj = affine(prefix + "factor_input_proj", width, uint64_t{3} * width);
    part.out_head = affine(prefix + "out_head", factor_width, width);
    part.in_head = affine(prefix + "in_head", factor_width, width);
    part.start_head = affine(prefix + "anchor_out_head", factor_width, width);
    return part;
  }

  Config config_;
  Config settings_;
  Binder weights_;
  const Model& model_;
  uint32_t hidden_;
};

}  // namespace

Drafter describe_lilicorr(const tf_checkpoint& checkpoint, const Model& model, const tf_plan_report* report) {
  try {
    return Reader(checkpoint, model, report).read();
  } catch (const Error& error) {
    // The model has a config.json and tensors too.
    throw Error(error.status(), fmt::format("the drafter: {}", error.what()));
  }
}

}  // namespace tf::sdk
