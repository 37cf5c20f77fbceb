// GPT-2: the SDK's attention between a norm, an embedding and an MLP of the plugin's own.
#include <array>

#include "layer_norm.h"
#include "positions.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/ops/rowwise.h"

namespace {

using namespace tf::sdk;

struct BiasedNorm {
  Vector gain;
  Vector bias;

  Operand lower(Builder& build, const Rows& input) const {
    const LayerNorm op{input, build.floats("gain", gain, input.width), build.floats("bias", bias, input.width),
                       build.norm_epsilon, build.operand(input.width)};
    build.add("norm", op);
    return op.output;
  }
};

struct LearnedPositions {
  Vector table;

  void lower(Builder& build, const Rows& x) const {
    build.add("positions", AddPositions{build.floats("positions", table, table.size), x});
  }
};

struct Dense {
  Matrix weight;
  Vector bias;
};

struct BiasedMlp {
  Dense up;
  Dense down;

  void lower(Builder& build, const Operand& input, const Rows& output) const {
    const Rowwise gelu{.input = build.project("up", up.weight, input),
                       .bias = build.floats("up_bias", up.bias, up.weight.rows),
                       .activation = Activation::kGeluTanh,
                       .operand = build.operand(up.weight.rows)};
    build.add("gelu", gelu);
    build.accumulate("down", down.weight, gelu.operand, output);
    build.add_bias("down_bias", down.bias, output);
  }
};

Attention attention(uint32_t heads, const Dense& qkv, const Dense& out) {
  const uint32_t hidden = out.weight.rows;
  return {.heads = heads,
          .kv_heads = heads,
          .head_dim = hidden / heads,
          .q_proj = qkv.weight.slice_rows(0, hidden),
          .k_proj = qkv.weight.slice_rows(hidden, hidden),
          .v_proj = qkv.weight.slice_rows(2 * hidden, hidden),
          .o_proj = out.weight,
          .q_bias = qkv.bias.slice(0, hidden),
          .k_bias = qkv.bias.slice(hidden, hidden),
          .v_bias = qkv.bias.slice(2 * hidden, hidden),
          .o_bias = out.bias};
}

std::optional<std::string> decline(const Config& config) {
  if (config.text("model_type", "") == "gpt2") return std::nullopt;
  return "the model type is not \"gpt2\"";
}

Model describe(const Config& config, Binder& weights) {
  config.require_text("activation_function", "gelu_new");
  config.require_off("scale_attn_by_inverse_layer_idx");
  require(config.flag("scale_attn_weights", true), "scale_attn_weights must be true");
  const uint32_t hidden = config.size("n_embd", 768);
  const uint32_t inner = config.size("n_inner", 4 * hidden);
  const uint32_t heads = config.size("n_head", 12);
  const uint32_t vocab = config.size("vocab_size", 50257);
  config.require_multiple("n_embd", hidden, "n_head", heads);

  const auto norm = [&](const std::string& name) {
    return BiasedNorm{weights.vector(name + ".weight", {hidden}), weights.vector(name + ".bias", {hidden})};
  };
  const auto dense = [&](const std::string& name, uint32_t inputs, uint32_t outputs) {
    return Dense{weights.matrix(name, inputs, outputs).transposed(), weights.vector(name + ".bias", {outputs})};
  };
  const std::string root = weights.has("wte.weight") ? "" : "transformer.";

  Model model;
  model.max_context = config.size("n_positions", 1024);
  model.norm_epsilon = static_cast<float>(config.positive("layer_norm_epsilon", 1e-5));
  model.embeddings = weights.matrix(root + "wte", vocab, hidden);
  model.finish_embedding = LearnedPositions{weights.vector(root + "wpe.weight", {model.max_context, hidden})};
  for (uint32_t i = 0; i < config.size("n_layer", 12); ++i) {
    const std::string layer = root + "h." + std::to_string(i) + ".";
    const Dense qkv = dense(layer + "attn.c_attn", hidden, 3 * hidden);
    const Dense up = dense(layer + "mlp.c_fc", hidden, inner);
    model.blocks.push_back({norm(layer + "ln_1"), attention(heads, qkv, dense(layer + "attn.c_proj", hidden, hidden))});
    model.blocks.push_back({norm(layer + "ln_2"), BiasedMlp{up, dense(layer + "mlp.c_proj", inner, hidden)}});
    weights.skip(layer + "attn.bias");  // the causal mask
  }
  const bool tied = config.flag("tie_word_embeddings", true);
  model.head = {norm(root + "ln_f"), tied ? model.embeddings : weights.matrix("lm_head", vocab, hidden)};
  return model;
}

constexpr std::array<Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "GPT-2"}}};
constexpr LanguageFamily kFamily{"GPT-2, with ops of its own", decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return language_plugin(kFamily); }
