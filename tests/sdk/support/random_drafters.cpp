#include "tests/sdk/support/random_drafters.h"

#include "sdk/drafters/lilicorr/lilicorr.h"
#include "sdk/drafters/mtp/mtp.h"

namespace tf::sdk::test {
namespace {

Mtp random_mtp(RandomWeights& random, const ModelShape& shape) {
  const auto gain = [&] { return random_gain(random, shape.hidden); };
  return {gain(),
          gain(),
          random.matrix(Format::kBF16, shape.hidden, 2 * shape.hidden),
          {gain(), random_attention(random, shape, false)},
          {gain(), random_moe(random, shape)},
          gain()};
}

Corrector random_corrector(RandomWeights& random, uint32_t hidden, uint32_t slots, bool odd) {
  const uint32_t width = odd ? 42 : 128;
  const uint32_t factor_width = odd ? 35 : 128;
  const auto any = [&](uint32_t size) { return random.vector(size, -1, 1); };
  const auto gain = [&] { return random_gain(random, width); };
  const auto affine = [&](uint32_t rows, uint32_t cols) {
    return Affine{random.matrix(Format::kBF16, rows, cols), any(rows)};
  };
  const auto layer = [&] {
    return Corrector::Layer{gain(), affine(3 * width, width), affine(width, width),
                            gain(), affine(2 * width, width), affine(width, 2 * width)};
  };
  const uint32_t candidates = odd ? 3 : kMaxCandidates;
  const uint32_t heads = odd ? 3 : 2;
  return {.candidates = candidates,
          .heads = heads,
          .score_scale = 8,
          .least_length = 1e-4F,
          .feature_gain = random_gain(random, Corrector::kFeatures),
          .feature_bias = any(Corrector::kFeatures),
          .feature_up = affine(width, Corrector::kFeatures),
          .feature_down = affine(width, width),
          .token_proj = affine(width, hidden),
          .hidden_proj = affine(width, hidden),
          .slot_embedding = any(slots * width),
          .rank_embedding = any(candidates * width),
          .relative_slot_bias = any(heads * (2 * slots + 1)),
          .same_slot_bias = any(heads),
          .layers = {layer(), layer()},
          .output_norm = gain(),
          .context_proj = affine(width, hidden),
          .anchor_norm = gain(),
          .factor_proj = affine(width, 3 * width),
          .out_head = affine(factor_width, width),
          .in_head = affine(factor_width, width),
          .start_head = affine(factor_width, width)};
}

LiLiCorr random_lilicorr(RandomWeights& random, const ModelShape& shape, bool odd) {
  const uint32_t hidden = shape.hidden;
  const auto gain = [&] { return random_gain(random, hidden); };
  const auto conv = [&] {
    const uint32_t groups = hidden % 16 == 0 ? hidden / 16 : hidden;
    BlockConv made{random.vector(4 * hidden, -0.5F, 1), random.matrix(Format::kBF16, 4 * groups, hidden)};
    // Deltas as large as the taps would make a gated layer of the sixth degree in its input, and magnify roundings so.
    static constexpr float kDeltaSize = 0.25F;
    made.projection.tensor_scale = reinterpret_cast<const std::byte*>(&kDeltaSize);
    return made;
  };
  const auto attention = [&] {
    Attention made = random_attention(random, shape, true);
    made.q_norm = random_gain(random, shape.head_dim);
    made.k_norm = random_gain(random, shape.head_dim);
    return made;
  };
  const auto layer = [&] {
    return LiLiCorr::Layer{.attention_norm = gain(),
                           .attention_conv = conv(),
                           .attention = attention(),
                           .sinks = odd ? Vector() : random.vector(shape.heads, 1, 5),
                           .mlp_norm = gain(),
                           .mlp_conv = conv(),
                           .mlp = random_mlp(random, shape.mamba_format, hidden, shape.mlp_width, true)};
  };
  LiLiCorr drafter{.block_rows = odd ? 5 : kMaxDraftDepth + 1,
                   .mask_token = 3,
                   .window = odd ? 140U : 40U,
                   .norm_epsilon = 1e-6F,
                   .taps = {0, static_cast<uint32_t>(shape.blocks.size() - 1)},
                   .context_proj = random.matrix(shape.mamba_format, hidden, 2 * hidden),
                   .context_norm = gain(),
                   .layers = {layer(), layer()},
                   .final_norm = gain(),
                   .head = std::nullopt,
                   .corrector = {}};
  if (odd) drafter.head = random.matrix(shape.mamba_format, shape.vocab, hidden);
  drafter.corrector = random_corrector(random, hidden, drafter.slots(), odd);
  return drafter;
}

}  // namespace

const char* name_of(DrafterKind kind) {
  constexpr std::array kNames = {"no drafter", "MTP", "LiLiCorr", "odd LiLiCorr"};
  return kNames.at(static_cast<size_t>(kind));
}

Model random_model(RandomWeights& random, const ModelShape& shape, DrafterKind kind) {
  Model model = random_model(random, shape);
  if (kind == DrafterKind::kMtp) {
    model.drafter = random_mtp(random, shape);
  } else if (kind != DrafterKind::kNone) {
    model.drafter = random_lilicorr(random, shape, kind == DrafterKind::kOddLiLiCorr);
  }
  return model;
}

}  // namespace tf::sdk::test
