#include "tests/sdk/support/random_model.h"

#include <cmath>
#include <stdexcept>

namespace tf::sdk::test {

Vector random_gain(RandomWeights& random, uint32_t size) { return random.vector(size, 0.5F, 1.5F); }

Mlp random_mlp(RandomWeights& random, Format format, uint32_t outer, uint32_t inner, bool gated) {
  Mlp mlp{random.matrix(format, inner, outer), std::nullopt, random.matrix(format, outer, inner)};
  if (gated) mlp.gate = random.matrix(format, inner, outer);
  return mlp;
}

namespace {

Attention attention_with_options(RandomWeights& random, ModelShape shape) {
  shape.head_dim *= 2;
  Attention attention = random_attention(random, shape, true);
  attention.rope_frequencies.resize(shape.head_dim / 4);
  attention.rope_interleaved = true;
  attention.output_gate = true;
  attention.q_proj = random.matrix(shape.dense_format, 2 * attention.q_proj.rows, shape.hidden);
  attention.q_bias = random.vector(attention.q_proj.rows, -1, 1);
  attention.k_bias = random.vector(attention.k_proj.rows, -1, 1);
  attention.v_bias = random.vector(attention.v_proj.rows, -1, 1);
  attention.o_bias = random.vector(shape.hidden, -1, 1);
  attention.q_norm = random_gain(random, shape.head_dim);
  attention.k_norm = random_gain(random, shape.head_dim);
  attention.scale = 0.07F;
  attention.window = 75;
  return attention;
}

Moe moe_with_options(RandomWeights& random, const ModelShape& shape) {
  Moe moe = random_moe(random, shape);
  moe.scoring = Scoring::kSoftmax;
  moe.router_bias = {};
  for (Mlp& expert : moe.experts) expert.gate = random.matrix(shape.expert_format, expert.up.rows, expert.up.cols);
  moe.shared = random_mlp(random, shape.expert_format, shape.hidden, shape.mlp_width, true);
  moe.shared_gate = random.matrix(Format::kBF16, 1, shape.hidden);
  return moe;
}

Mixer random_mixer(RandomWeights& random, const ModelShape& shape, char kind) {
  if (kind == 'M') return random_mamba(random, shape);
  if (kind == '*' || kind == 'R') return random_attention(random, shape, kind == 'R');
  if (kind == 'Q') return attention_with_options(random, shape);
  if (kind == 'X') return moe_with_options(random, shape);
  if (kind == 'E') return random_moe(random, shape);
  if (kind == '-' || kind == 'G')
    return random_mlp(random, shape.mlp_format, shape.hidden, shape.mlp_width, kind == 'G');
  throw std::invalid_argument(std::string("unknown block ") + kind);
}

}  // namespace

ModelShape awkward_shape() {
  return {.blocks = "MRGEM",
          .vocab = 101,
          .hidden = 37,
          .mamba_heads = 6,
          .mamba_head_dim = 5,
          .mamba_groups = 3,
          .state_size = 19,
          .conv_taps = 3,
          .heads = 3,
          .kv_heads = 1,
          .head_dim = 22,
          .experts = 5,
          .top_k = 2,
          .latent = 0,
          .mlp_width = 43,
          .mamba_format = Format::kF16,
          .dense_format = Format::kBF16,
          .expert_format = Format::kF32};
}

Mamba random_mamba(RandomWeights& random, const ModelShape& shape) {
  Mamba mamba;
  mamba.heads = shape.mamba_heads;
  mamba.head_dim = shape.mamba_head_dim;
  mamba.groups = shape.mamba_groups;
  mamba.state_size = shape.state_size;
  mamba.conv_taps = shape.conv_taps;
  mamba.in_proj =
      random.matrix(shape.mamba_format, mamba.inner_width() + mamba.conv_width() + mamba.heads, shape.hidden);
  mamba.conv_weight = random.vector(mamba.conv_width() * mamba.conv_taps, -0.7F, 0.7F);
  mamba.conv_bias = random.vector(mamba.conv_width(), -0.3F, 0.3F);
  // Slow decay, so that a wrong state is still seen many rows on.
  mamba.dt_bias = random.vector(mamba.heads, -4, 0);
  mamba.a_log = random.vector(mamba.heads, -3, 0);
  mamba.skip = random.vector(mamba.heads, -1, 2);
  mamba.gate_norm = random_gain(random, mamba.inner_width());
  mamba.out_proj = random.matrix(shape.mamba_format, shape.hidden, mamba.inner_width());
  return mamba;
}

Attention random_attention(RandomWeights& random, const ModelShape& shape, bool rope) {
  Attention attention;
  attention.heads = shape.heads;
  attention.kv_heads = shape.kv_heads;
  attention.head_dim = shape.head_dim;
  for (uint32_t i = 0; rope && i < shape.head_dim; i += 2) {
    attention.rope_frequencies.push_back(std::pow(1e4F, -static_cast<float>(i) / static_cast<float>(shape.head_dim)));
  }
  attention.q_proj = random.matrix(shape.dense_format, shape.heads * shape.head_dim, shape.hidden);
  attention.k_proj = random.matrix(shape.dense_format, shape.kv_heads * shape.head_dim, shape.hidden);
  attention.v_proj = random.matrix(shape.dense_format, shape.kv_heads * shape.head_dim, shape.hidden);
  attention.o_proj = random.matrix(shape.dense_format, shape.hidden, shape.heads * shape.head_dim);
  return attention;
}

Moe random_moe(RandomWeights& random, const ModelShape& shape) {
  Moe moe;
  moe.top_k = shape.top_k;
  moe.routed_scale = 2.5F;
  moe.router = random.matrix(Format::kBF16, shape.experts, shape.hidden);
  moe.router_bias = random.vector(shape.experts, 20, 20.05F, Format::kF32);
  if (shape.latent != 0) {
    moe.latent_in = random.matrix(shape.dense_format, shape.latent, shape.hidden);
    moe.latent_out = random.matrix(shape.dense_format, shape.hidden, shape.latent);
  }
  const uint32_t outer = shape.latent != 0 ? shape.latent : shape.hidden;
  for (uint32_t e = 0; e < shape.experts; ++e) {
    moe.experts.push_back(random_mlp(random, shape.expert_format, outer, shape.mlp_width, false));
  }
  moe.shared = random_mlp(random, shape.expert_format, shape.hidden, shape.mlp_width, false);
  return moe;
}

Model random_model(RandomWeights& random, const ModelShape& shape) {
  Model model;
  model.max_context = shape.max_context;
  model.embeddings = random.matrix(Format::kBF16, shape.vocab, shape.hidden);
  for (const char kind : shape.blocks)
    model.blocks.push_back({random_gain(random, shape.hidden), random_mixer(random, shape, kind)});
  model.head = {random_gain(random, shape.hidden), random.matrix(shape.dense_format, shape.vocab, shape.hidden)};
  return model;
}

}  // namespace tf::sdk::test
