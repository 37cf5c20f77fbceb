#include "sdk/drafters/lilicorr/lilicorr.h"

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "sdk/checkpoint/binder.h"
#include "sdk/drafters/lilicorr/settings.h"
#include "sdk/error.h"

namespace tf::sdk {
namespace {

std::vector<float> rope_frequencies(double theta, uint32_t head_dim) {
  std::vector<float> frequencies(head_dim / 2);
  for (uint32_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = static_cast<float>(std::pow(theta, -2.0 * i / head_dim));
  }
  return frequencies;
}

class Reader {
 public:
  Reader(const tf_checkpoint& checkpoint, const Config& config, const Model& model, const tf_plan_report* report)
      : gguf_(is_gguf(checkpoint)),
        settings_(read_lilicorr_settings(checkpoint, config, model)),
        weights_(checkpoint, config, report),
        hidden_(model.hidden()),
        vocab_(model.vocab()) {}

  LiLiCorr read() {
    LiLiCorr drafter;
    drafter.block_rows = settings_.block_rows;
    drafter.mask_token = settings_.mask_token;
    drafter.window = settings_.window;
    drafter.norm_epsilon = settings_.norm_epsilon;
    drafter.taps = settings_.taps;
    drafter.context_proj = weights_.matrix("fc", hidden_, drafter.taps.size() * hidden_);
    drafter.context_norm = gain(name("hidden_norm", "enc.output_norm"), hidden_);
    for (uint32_t i = 0; i < settings_.layers; ++i) {
      drafter.layers.push_back(layer(fmt::format("{}.{}.", name("layers", "blk"), i)));
    }
    drafter.final_norm = gain(name("norm", "output_norm"), hidden_);
    if (const std::string head = name("lm_head", "output"); weights_.has(head + ".weight") || settings_.declares_head) {
      drafter.head = weights_.matrix(head, vocab_, hidden_);
    }
    drafter.corrector = corrector("lilicorr.", drafter.slots());
    return drafter;
  }

 private:
  std::string name(const char* in_safetensors, const char* in_gguf) const { return gguf_ ? in_gguf : in_safetensors; }

  // A GGUF numbers the corrector's layers, and then its MLP of features, on from the drafter's own.
  std::string later_block(uint32_t index) const { return fmt::format("blk.{}.", settings_.layers + index); }

  Vector gain(const std::string& module, uint64_t width) { return weights_.vector(module + ".weight", {width}); }

  Affine affine(const std::string& module, uint64_t rows, uint64_t cols) {
    return {weights_.matrix(module, rows, cols), weights_.vector(module + ".bias", {rows})};
  }

  BlockConv conv(const std::string& module) {
    const uint64_t rows = uint64_t{2} * BlockConv::kTaps * (hidden_ / settings_.conv_group);
    return {weights_.vector(module + name(".base_kernel", "_base"), {2, BlockConv::kTaps, hidden_}),
            weights_.matrix(module + name(".kernel_projection", "_proj"), rows, hidden_)};
  }

  Attention attention(const std::string& prefix) {
    Attention part{.heads = settings_.heads, .kv_heads = settings_.kv_heads, .head_dim = settings_.head_dim};
    const uint64_t width = uint64_t{part.heads} * part.head_dim;
    const uint64_t kv_width = uint64_t{part.kv_heads} * part.head_dim;
    part.q_proj = weights_.matrix(prefix + name("q_proj", "q"), width, hidden_);
    part.k_proj = weights_.matrix(prefix + name("k_proj", "k"), kv_width, hidden_);
    part.v_proj = weights_.matrix(prefix + name("v_proj", "v"), kv_width, hidden_);
    part.o_proj = weights_.matrix(prefix + name("o_proj", "output"), hidden_, width);
    part.q_norm = gain(prefix + "q_norm", part.head_dim);
    part.k_norm = gain(prefix + "k_norm", part.head_dim);
    part.rope_frequencies = rope_frequencies(settings_.rope_theta, part.head_dim);
    return part;
  }

  LiLiCorr::Layer layer(const std::string& prefix) {
    LiLiCorr::Layer part;
    part.attention_norm = gain(prefix + name("input_layernorm", "attn_norm"), hidden_);
    part.attention_conv = conv(prefix + name("attention_conv", "attn_conv"));
    part.attention = attention(prefix + name("self_attn.", "attn_"));
    const std::string sinks = prefix + name("self_attn.attention_sink_bias", "attn_sinks.weight");
    if (weights_.has(sinks) || settings_.declares_sinks) part.sinks = weights_.vector(sinks, {settings_.heads});
    part.mlp_norm = gain(prefix + name("post_attention_layernorm", "ffn_norm"), hidden_);
    part.mlp_conv = conv(prefix + name("mlp_conv", "ffn_conv"));
    const uint32_t inner = settings_.mlp_width;
    part.mlp = {weights_.matrix(prefix + name("mlp.up_proj", "ffn_up"), inner, hidden_),
                weights_.matrix(prefix + name("mlp.gate_proj", "ffn_gate"), inner, hidden_),
                weights_.matrix(prefix + name("mlp.down_proj", "ffn_down"), hidden_, inner)};
    return part;
  }

  Affine joint_projection(const std::string& module, uint32_t width) {
    if (gguf_) return affine(module, uint64_t{3} * width, width);
    // This matrix is no module's `.weight`, and so is never quantized.
    const Vector joint = weights_.vector(module + "_weight", {uint64_t{3} * width, width});
    return {{module + "_weight", joint.format, 3 * width, width, joint.data},
            weights_.vector(module + "_bias", {uint64_t{3} * width})};
  }

  Corrector::Layer corrector_layer(uint32_t index) {
    const uint32_t width = settings_.corrector_width;
    const uint32_t inner = settings_.corrector_mlp_width;
    const std::string layer = fmt::format("lilicorr.layers.{}.", index);
    const std::string prefix = gguf_ ? later_block(index) : layer;
    return {gain(prefix + "attn_norm", width),
            joint_projection(layer + "attn.in_proj", width),
            affine(prefix + name("attn.out_proj", "attn_output"), width, width),
            gain(prefix + name("mlp_norm", "ffn_norm"), width),
            affine(prefix + name("mlp.up_proj", "ffn_up"), inner, width),
            affine(prefix + name("mlp.down_proj", "ffn_down"), width, inner)};
  }

  Corrector corrector(const std::string& prefix, uint32_t slots) {
    const uint32_t width = settings_.corrector_width;
    Corrector part;
    part.candidates = settings_.candidates;
    part.heads = settings_.corrector_heads;
    part.score_scale = settings_.score_scale;
    part.least_length = settings_.least_length;
    const std::string features = gguf_ ? later_block(settings_.corrector_layers) : prefix;
    part.feature_gain = gain(features + name("feature_norm", "ffn_norm"), Corrector::kFeatures);
    part.feature_bias = weights_.vector(features + name("feature_norm.bias", "ffn_norm.bias"), {Corrector::kFeatures});
    part.feature_up = affine(features + name("feature_mlp.up_proj", "ffn_up"), width, Corrector::kFeatures);
    part.feature_down = affine(features + name("feature_mlp.down_proj", "ffn_down"), width, width);
    part.token_proj = affine(prefix + "token_proj", width, hidden_);
    part.hidden_proj = affine(prefix + "pass_hidden_proj", width, hidden_);
    if (gguf_) {
      const uint32_t nodes = slots * part.candidates;
      part.slot_embedding = weights_.vector(prefix + "slot_embedding.weight", {slots, width});
      part.rank_embedding = weights_.vector(prefix + "rank_embedding.weight", {part.candidates, width});
      part.node_bias = weights_.vector(prefix + "attention_bias.bias", {part.heads, nodes, nodes});
    } else {
      part.slot_embedding = weights_.vector(prefix + "slot_embedding", {1, 1, slots, 1, width});
      part.rank_embedding = weights_.vector(prefix + "rank_embedding", {1, 1, 1, part.candidates, width});
      part.relative_slot_bias = weights_.vector(prefix + "relative_slot_bias", {part.heads, 2 * slots + 1});
      part.same_slot_bias = weights_.vector(prefix + "same_slot_bias", {part.heads});
    }
    for (uint32_t i = 0; i < settings_.corrector_layers; ++i) part.layers.push_back(corrector_layer(i));
    part.output_norm = gain(prefix + "output_norm", width);
    part.context_proj = affine(prefix + "context_proj", width, hidden_);
    part.anchor_norm = gain(prefix + "anchor_norm", width);
    part.factor_proj = affine(prefix + "factor_input_proj", width, uint64_t{3} * width);
    part.out_head = affine(prefix + "out_head", settings_.factor_width, width);
    part.in_head = affine(prefix + "in_head", settings_.factor_width, width);
    part.start_head = affine(prefix + "anchor_out_head", settings_.factor_width, width);
    return part;
  }

  bool gguf_;
  LiLiCorrSettings settings_;
  Binder weights_;
  uint32_t hidden_;
  uint32_t vocab_;
};

}  // namespace

Drafter describe_lilicorr(const tf_checkpoint& checkpoint, const Model& model, const tf_plan_report* report) {
  try {
    return Reader(checkpoint, lilicorr_config(checkpoint), model, report).read();
  } catch (const Error& error) {
    // The model has a config.json and tensors too.
    throw Error(error.status(), fmt::format("the drafter: {}", error.what()));
  }
}

}  // namespace tf::sdk
