// Each layer keeps keys and values in a ring. A block's own go there at its positions, where the next window's context
// replaces them.
#include "sdk/drafters/lilicorr/block_conv.h"
#include "sdk/drafters/lilicorr/corrector.h"
#include "sdk/drafters/lilicorr/ring_attention.h"
#include "sdk/drafters/norm.h"
#include "sdk/ops/embed.h"
#include "sdk/ops/ring.h"

namespace tf::sdk {
namespace {

class LiLiCorrLowering {
 public:
  LiLiCorrLowering(Builder& build, const LiLiCorr& drafter, const Model& model)
      : build_(build),
        drafter_(drafter),
        model_(model),
        contexts_(build.ring<float>("lilicorr context", model.hidden(), 1)) {
    for (const LiLiCorr::Layer& layer : drafter.layers) {
      const Attention& attention = layer.attention;
      require(!attention.output_gate && !attention.scale && attention.window == 0 && attention.o_bias.size == 0,
              "LiLiCorr's attention has no output_gate, scale, window or o_bias");
      const uint32_t width = 2 * attention.kv_heads * attention.head_dim;
      rings_.push_back(
          {build.ring<uint16_t>("lilicorr kv", width, drafter.window - 1), attention.kv_heads, attention.head_dim});
    }
  }

  void follow() {
    const Rows projected = build_.project("fc", drafter_.context_proj, tap_blocks());
    const Rowwise context = norm_both_ways(build_, projected, drafter_.context_norm);
    build_.trace("context", context.output);
    build_.add("store_ring", StoreRing{context.output, contexts_});
    const size_t scratch = build_.scratch.used();
    for (size_t layer = 0; layer < rings_.size(); ++layer) {
      append(layer, context.operand, false);
      build_.scratch.rewind(scratch);
    }
  }

  // Gives the drafts.
  const int32_t* propose() {
    const PackedMatrix embeddings = build_.pack_stack({model_.embeddings});
    const Rows x = build_.rows(model_.hidden());
    build_.add("embed", Embed{.table = embeddings, .output = x});
    for (size_t layer = 0; layer < rings_.size(); ++layer) lower_layer(layer, x);

    const Rowwise normed = norm_both_ways(build_, x, drafter_.final_norm);
    build_.trace("normed", normed.output);
    const Rows logits = build_.project("lm_head", drafter_.head.value_or(model_.head.projection), normed.operand);
    build_.trace("logits", logits);
    const Rows context = build_.rows(model_.hidden());
    build_.add("previous_rows", PreviousRows{contexts_, {}, context});
    return lower_corrector(build_, drafter_, embeddings, {normed.output, logits, context});
  }

 private:
  // The outputs of the tapped blocks, side by side.
  Operand tap_blocks() {
    const Rows& x = build_.program.residual;
    const Operand taps = build_.operand_in(build_.lasting, drafter_.taps.size() * x.width, build_.max_rows);
    for (uint32_t i = 0; i < drafter_.taps.size(); ++i) {
      const Rowwise tap{.input = x, .operand = taps, .first_column = i * x.width};
      build_.blocks.at(drafter_.taps[i]).push_back(build_.make("tap", tap));
    }
    return taps;
  }

  AppendKv append(size_t layer, const Operand& input, bool with_queries) {
    AppendKv op = drafter_.layers[layer].attention.lower_projections(build_, input, with_queries);
    op.ring = rings_[layer];
    build_.add("append_kv", op);
    return op;
  }

  // x += conv(mix(conv(norm(x)))), where `mix` takes an operand to rows.
  template <typename Mix>
  void lower_sublayer(const Vector& norm, const BlockConv& conv, const Rows& x, const Mix& mix) {
    const size_t scratch = build_.scratch.used();
    const Rowwise normed = norm_both_ways(build_, x, norm);
    ConvolveBlocks op{.input = normed.output,
                      .deltas = build_.project("kernel_projection", conv.projection, normed.operand),
                      .base = build_.floats("base_kernel", conv.base, 2 * BlockConv::kTaps * x.width),
                      .block_rows = drafter_.block_rows,
                      .operand = build_.operand(x.width)};
    build_.add("conv", op);
    op.input = mix(op.operand);
    op.side = 1;
    op.operand = {};
    op.sums = x;
    build_.add("conv", op);
    build_.scratch.rewind(scratch);
  }

  void lower_layer(size_t index, const Rows& x) {
    const LiLiCorr::Layer& layer = drafter_.layers[index];
    const std::string name = "layer." + std::to_string(index);
    lower_sublayer(layer.attention_norm, layer.attention_conv, x, [&](const Operand& input) {
      const Rows queries = append(index, input, true).queries;
      const RingAttend op{queries, rings_[index], drafter_.window,
                          build_.floats("sinks", layer.sinks, layer.attention.heads), build_.operand(queries.width)};
      build_.add("attend", op);
      return build_.project("o_proj", layer.attention.o_proj, op.output);
    });
    build_.trace(name + ".attention", x);
    lower_sublayer(layer.mlp_norm, layer.mlp_conv, x, [&](const Operand& input) {
      return build_.project("down_proj", layer.mlp.down, layer.mlp.lower_up(build_, input));
    });
    build_.trace(name + ".output", x);
  }

  Builder& build_;
  const LiLiCorr& drafter_;
  const Model& model_;
  Ring<float> contexts_;
  std::vector<KvRing> rings_;
};

}  // namespace

void LiLiCorr::lower(Builder& build, const Model& model) const {
  require(!model.finish_embedding && !model.head.finish,
          "LiLiCorr cannot draft for a model that finishes its embedding or its logits");
  build.norm_epsilon = norm_epsilon;
  LiLiCorrLowering lowering(build, *this, model);
  lowering.follow();

  build.scratch.rewind(0);
  build.max_rows = build.limits.lanes * block_rows;
  build.stage_prefix.clear();
  Proposal& proposal = build.program.proposal;
  proposal = {.steps = {}, .rows_per_lane = block_rows, .filler = mask_token, .drafts_per_pass = slots()};
  proposal.steps = build.collect([&] { proposal.drafts = lowering.propose(); });
}

}  // namespace tf::sdk
