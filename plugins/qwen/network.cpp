#include "plugins/qwen/network.h"

#include <algorithm>
#include <string>

#include "sdk/drafters/mtp/mtp.h"
#include "sdk/error.h"
#include "sdk/model/blocks.h"

namespace tf::qwen {
namespace {

using sdk::Matrix;
using sdk::Vector;
using std::string;

class Network {
 public:
  Network(const Settings& settings, sdk::Binder& weights) : s_(settings), hidden_(settings.hidden), weights_(weights) {}

  sdk::Model model() {
    for (const char* tensor :
         {"score.weight", "cls.output.weight", "lm_head.bias", "output.bias", "rope_freqs.weight"}) {
      if (weights_.has(tensor)) throw sdk::Error(TF_UNSUPPORTED, string("tensor ") + tensor + " would not be computed");
    }
    weights_.skip_prefixes({"model.visual.", "visual.", mtp_layer(), "mtp."});
    // A multimodal checkpoint may keep its text a level down.
    const string body = weights_.has("model.language_model.embed_tokens.weight") ? "model.language_model." : "model.";

    sdk::Model model{.max_context = s_.rope.context(s_.max_context), .norm_epsilon = s_.norm_epsilon};
    model.embeddings = weights_.matrix(name(body + "embed_tokens", "token_embd"), s_.vocab, hidden_);
    for (uint32_t i = 0; i < s_.layers; ++i) {
      const string layer = name(body + "layers.", "blk.") + std::to_string(i) + ".";
      model.blocks.push_back(mixing(layer, std::ranges::binary_search(s_.windowed_layers, i) ? s_.window : 0));
      model.blocks.push_back(feed_forward(layer));
    }
    const string head = name("lm_head", "output");
    const bool tied = s_.tied_head && !weights_.has(head + ".weight");
    model.head = {norm(name(body + "norm", "output_norm")),
                  tied ? model.embeddings : weights_.matrix(head, s_.vocab, hidden_)};
    return model;
  }

  sdk::Drafter mtp() {
    const string layer = mtp_layer();
    const auto own = [&](const char* in_safetensors, const char* in_gguf) {
      return name(string("mtp.") + in_safetensors, layer + "nextn." + in_gguf);
    };
    if (!weights_.has(own("fc", "eh_proj") + ".weight")) return {};
    return sdk::Mtp{.embedding_norm = norm(own("pre_fc_norm_embedding", "enorm")),
                    .hidden_norm = norm(own("pre_fc_norm_hidden", "hnorm")),
                    .projection = weights_.matrix(own("fc", "eh_proj"), hidden_, 2 * hidden_),
                    .attention = mixing(layer, 0),
                    .feed_forward = feed_forward(layer),
                    .final_norm = norm(own("norm", "shared_head_norm"))};
  }

 private:
  string name(const string& in_safetensors, const string& in_gguf) const { return s_.gguf ? in_gguf : in_safetensors; }
  string mtp_layer() const { return name("mtp.layers.0.", "blk." + std::to_string(s_.layers) + "."); }
  bool is_hybrid() const { return s_.generation == Generation::k35; }

  // Qwen3.5 stores a gain less one, which the converter to GGUF adds back.
  Vector norm(const string& module, uint64_t width) {
    Vector gain = weights_.vector(module + ".weight", {width});
    gain.offset = is_hybrid() && !s_.gguf ? 1 : 0;
    return gain;
  }
  Vector norm(const string& module) { return norm(module, hidden_); }

  sdk::Block mixing(const string& layer, uint32_t window) {
    const Vector gain = norm(layer + name("input_layernorm", "attn_norm"));
    if (is_hybrid() && weights_.has(layer + name("linear_attn.conv1d.weight", "ssm_conv1d.weight"))) {
      return {gain, delta_net(layer + name("linear_attn.", ""))};
    }
    return {gain, attention(layer + name("self_attn.", "attn_"), window)};
  }

  sdk::Attention attention(const string& prefix, uint32_t window) {
    sdk::Attention block{.heads = s_.heads,
                         .kv_heads = s_.kv_heads,
                         .head_dim = s_.head_dim,
                         .rope_frequencies = s_.rope.frequencies(),
                         .window = window,
                         .output_gate = is_hybrid(),
                         .rope_magnitude = static_cast<float>(s_.rope.magnitude)};
    const auto project = [&](const string& module, uint64_t rows, uint64_t cols, bool biased, Vector& bias) {
      if (biased) bias = weights_.vector(prefix + module + ".bias", {rows});
      return weights_.matrix(prefix + module, rows, cols);
    };
    const uint64_t width = uint64_t{s_.heads} * s_.head_dim;
    const uint64_t kv_width = uint64_t{s_.kv_heads} * s_.head_dim;
    block.q_proj = project(name("q_proj", "q"), is_hybrid() ? 2 * width : width, hidden_, s_.qkv_bias, block.q_bias);
    block.k_proj = project(name("k_proj", "k"), kv_width, hidden_, s_.qkv_bias, block.k_bias);
    block.v_proj = project(name("v_proj", "v"), kv_width, hidden_, s_.qkv_bias, block.v_bias);
    block.o_proj = project(name("o_proj", "output"), hidden_, width, s_.output_bias, block.o_bias);
    if (s_.generation != Generation::k2) {
      block.q_norm = norm(prefix + "q_norm", s_.head_dim);
      block.k_norm = norm(prefix + "k_norm", s_.head_dim);
    }
    return block;
  }

  sdk::DeltaNet delta_net(const string& prefix) {
    const sdk::DeltaHeads& heads = s_.delta;
    const uint64_t width = uint64_t{heads.value_heads} * heads.value_dim;
    const uint64_t channels = uint64_t{2} * heads.key_heads * heads.key_dim + width;
    sdk::DeltaNet net{.heads = heads,
                      .conv_taps = s_.conv_taps,
                      .qkv_proj = weights_.matrix(prefix + name("in_proj_qkv", "attn_qkv"), channels, hidden_),
                      .gate_proj = weights_.matrix(prefix + name("in_proj_z", "attn_gate"), width, hidden_),
                      .a_proj = weights_.matrix(prefix + name("in_proj_a", "ssm_alpha"), heads.value_heads, hidden_),
                      .b_proj = weights_.matrix(prefix + name("in_proj_b", "ssm_beta"), heads.value_heads, hidden_),
                      .conv_weight = s_.gguf ? weights_.vector(prefix + "ssm_conv1d.weight", {channels, s_.conv_taps})
                                             : weights_.vector(prefix + "conv1d.weight", {channels, 1, s_.conv_taps}),
                      .dt_bias = weights_.vector(prefix + name("dt_bias", "ssm_dt.bias"), {heads.value_heads}),
                      .a_log = weights_.vector(prefix + name("A_log", "ssm_a"), {heads.value_heads}),
                      .gate_norm = weights_.vector(prefix + name("norm.weight", "ssm_norm.weight"), {heads.value_dim}),
                      .out_proj = weights_.matrix(prefix + name("out_proj", "ssm_out"), hidden_, width)};
    net.a_log.stored_as_negated_exp = s_.gguf;
    return net;
  }

  sdk::Block feed_forward(const string& layer) {
    const Vector gain =
        norm(layer + name("post_attention_layernorm", is_hybrid() ? "post_attention_norm" : "ffn_norm"));
    const string prefix = layer + name("mlp.", "ffn_");
    const string router = prefix + name("gate", "gate_inp");
    if (s_.experts == 0 || (s_.mlp_width > 0 && !weights_.has(router + ".weight"))) {
      return {gain, mlp(prefix, name("_proj", ""), s_.mlp_width)};
    }
    sdk::Moe moe{.top_k = s_.top_k,
                 .normalize_weights = s_.normalize_weights,
                 .router = weights_.matrix(router, s_.experts, hidden_),
                 .experts = experts(prefix + name("experts.", "")),
                 .scoring = sdk::Scoring::kSoftmax};
    if (s_.shared_width > 0) {
      moe.shared = mlp(prefix + name("shared_expert.", ""), name("_proj", "_shexp"), s_.shared_width);
      moe.shared_gate = weights_.matrix(prefix + name("shared_expert_gate", "gate_inp_shexp"), 1, hidden_);
    }
    return {gain, moe};
  }

  sdk::Mlp mlp(const string& prefix, const string& suffix, uint64_t width) {
    return {.up = weights_.matrix(prefix + "up" + suffix, width, hidden_),
            .gate = weights_.matrix(prefix + "gate" + suffix, width, hidden_),
            .down = weights_.matrix(prefix + "down" + suffix, hidden_, width)};
  }

  // Each has tensors of its own, or they are stacked, with the gates either apart or ahead of the `up` rows.
  std::vector<sdk::Mlp> experts(const string& prefix) {
    const uint32_t width = s_.expert_width;
    const string fused = prefix + name("gate_up_proj", "gate_up_exps");
    const bool is_fused = weights_.has(fused + name("", ".weight"));
    std::vector<sdk::Mlp> all;
    if (!is_fused && !s_.gguf) {
      for (uint32_t i = 0; i < s_.experts; ++i) all.push_back(mlp(prefix + std::to_string(i) + ".", "_proj", width));
      return all;
    }

    // Qwen3-VL was published with [inputs, outputs]. Of the two tensors at least one is not square.
    const string down = prefix + name("down_proj", "down_exps");
    const bool transposed = !s_.gguf && (weights_.extent(fused, 0) != hidden_ || weights_.extent(down, 0) != width);
    const auto stack = [&](const string& module, uint64_t outputs, uint64_t inputs) {
      if (s_.gguf) return weights_.stacked(module, s_.experts, outputs, inputs);
      if (!transposed) return weights_.stacked_tensor(module, s_.experts, outputs, inputs);
      std::vector<Matrix> matrices = weights_.stacked_tensor(module, s_.experts, inputs, outputs);
      for (Matrix& matrix : matrices) matrix = matrix.transposed();
      return matrices;
    };
    const std::vector<Matrix> gates =
        is_fused ? stack(fused, uint64_t{2} * width, hidden_) : stack(prefix + "gate_exps", width, hidden_);
    const std::vector<Matrix> ups = is_fused ? gates : stack(prefix + "up_exps", width, hidden_);
    const std::vector<Matrix> downs = stack(down, hidden_, width);
    for (uint32_t i = 0; i < s_.experts; ++i) {
      all.push_back({ups[i].slice_rows(is_fused ? width : 0, width), gates[i].slice_rows(0, width), downs[i]});
    }
    return all;
  }

  const Settings& s_;
  const uint64_t hidden_;
  sdk::Binder& weights_;
};

}  // namespace

sdk::Model bind_model(const Settings& settings, sdk::Binder& weights) { return Network(settings, weights).model(); }

sdk::Drafter bind_mtp(const Settings& settings, sdk::Binder& weights) { return Network(settings, weights).mtp(); }

}  // namespace tf::qwen
