#pragma once

#include <cstdint>
#include <string>

#include "sdk/model/blocks.h"
#include "tests/sdk/support/random_weights.h"

namespace tf::sdk::test {

// The defaults are a small Bolt.
struct ModelShape {
  // M: Mamba, *: attention, R: attention with RoPE, E: MoE, -: MLP, G: gated MLP.
  // Q: attention and X: MoE, with all their options.
  std::string blocks = "ME*E-";
  uint32_t vocab = 320;
  uint32_t hidden = 256;
  uint32_t max_context = 4096;

  uint32_t mamba_heads = 4;
  uint32_t mamba_head_dim = 64;
  uint32_t mamba_groups = 2;
  uint32_t state_size = 128;
  uint32_t conv_taps = 4;

  uint32_t heads = 4;
  uint32_t kv_heads = 2;
  uint32_t head_dim = 128;

  uint32_t experts = 12;
  uint32_t top_k = 3;
  uint32_t latent = 256;  // 0: none
  uint32_t mlp_width = 256;

  Format mamba_format = Format::kNVFP4;
  Format dense_format = Format::kQ8_0;  // attention, the latent projections and the head
  Format expert_format = Format::kIQ2_XXS;
  Format mlp_format = Format::kBF16;
  bool chunks_prefills = false;  // even where no block asks for it
};

// Odd sizes throughout, plain formats, RoPE, a gated MLP and no latent.
ModelShape awkward_shape();

Vector random_gain(RandomWeights& random, uint32_t size);
Mlp random_mlp(RandomWeights& random, Format format, uint32_t outer, uint32_t inner, bool gated);
Mamba random_mamba(RandomWeights& random, const ModelShape& shape);
Attention random_attention(RandomWeights& random, const ModelShape& shape, bool rope);
Moe random_moe(RandomWeights& random, const ModelShape& shape);
// The weights belong to `random`.
Model random_model(RandomWeights& random, const ModelShape& shape);

}  // namespace tf::sdk::test
