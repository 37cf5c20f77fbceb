// A block's own keys and values go into the ring at its positions, where the next window's context replaces them.
#include "sdk/ops/block_conv/cuda.h"
#include "sdk/ops/embed/cuda.h"
#include "sdk/ops/ring_attention/cuda.h"
#include "sdk/ops/store_heads/cuda.h"
#include "sdk/targets/cuda/drafters.h"
#include "sdk/targets/cuda/mixers.h"

namespace tf::sdk::cuda {
namespace {

// A layer's way into its ring, for context rows and a block's alike.
struct LayerCache {
  PackedMatrix k_proj;
  PackedMatrix v_proj;
  StoreHeads store;  // less its rows
};

LayerCache make_cache(Builder& build, const LiLiCorr& drafter, const LiLiCorr::Layer& layer) {
  const Attention& attention = layer.attention;
  need_attention_kernel(attention);
  KvRing ring{nullptr, drafter.ring_rows(), attention.kv_heads, attention.head_dim};
  ring.data = build.memory.lane_state.take<uint16_t>(size_t{build.memory.lanes} * ring.rows * ring.row_values());
  build.program.state.emplace_back([ring, seen = drafter.window - 1](const Prefix& prefix, Regions& regions) {
    regions.add_last_rows(seen, prefix.position, ring.row_values(),
                          [&](uint32_t position) { return ring.row(prefix.lane, position); });
  });
  return {build.pack(attention.k_proj),
          build.pack(attention.v_proj),
          {.head_dim = attention.head_dim,
           .query_gain = build.floats(layer.query_norm),
           .key_gain = build.floats(layer.key_norm),
           .epsilon = drafter.norm_epsilon,
           .frequencies = build.frequencies(attention),
           .ring = ring}};
}

void store(Builder& build, const LayerCache& cache, const Operand& input, const Rows& queries = {}) {
  StoreHeads op = cache.store;
  op.queries = queries;
  op.keys = build.rows(cache.k_proj.rows);
  op.values = build.rows(cache.v_proj.rows);
  build.multiply("k_proj", storing(cache.k_proj, input, op.keys));
  build.multiply("v_proj", storing(cache.v_proj, input, op.values));
  build.add("store", op);
}

void lower_taps(Builder& build, const LiLiCorr& drafter, const Operand& taps) {
  const Rows residual = build.program.residual;
  for (uint32_t i = 0; i < drafter.taps.size(); ++i) {
    build.add("tap", Rowwise{.input = residual, .operand = taps, .first_column = i * residual.width});
    build.program.blocks[drafter.taps[i]].launches.push_back(build.finish().launches.front());
  }
}

void lower_following(Builder& build, const LiLiCorr& drafter, const Operand& taps, std::span<const LayerCache> caches,
                     const Trail& trail) {
  const Rowwise context = norm_both_ways(build, build.project("fc", drafter.context_proj, taps), drafter.context_norm);
  build.trace("context", context.output);
  build.add("remember", Remember{context.output, trail});
  const size_t scratch = build.memory.workspace.used();
  for (const LayerCache& cache : caches) {
    store(build, cache, context.operand);
    build.memory.workspace.rewind(scratch);
  }
  build.program.follow = build.finish();
}

// `mix` takes an operand to fp32 rows.
template <typename Mix>
void lower_sublayer(Builder& build, const LiLiCorr& drafter, const Vector& norm, const BlockConv& conv,
                    const Mix& mix) {
  const size_t scratch = build.memory.workspace.used();
  const Rowwise normed = norm_both_ways(build, build.residual, norm);
  ConvolveBlocks op{.input = normed.output,
                    .deltas = build.project("kernel_projection", conv.projection, normed.operand),
                    .base = build.floats(conv.base),
                    .block_rows = drafter.block_rows,
                    .operand = build.operand(build.residual.width)};
  build.add("conv", op);
  op.input = mix(op.operand);
  op.side = 1;
  op.operand = {};
  op.sums = build.residual;
  build.add("conv", op);
  build.memory.workspace.rewind(scratch);
}

void lower_layer(Builder& build, const LiLiCorr& drafter, size_t index, const LayerCache& cache) {
  const LiLiCorr::Layer& layer = drafter.layers[index];
  const std::string name = "layer." + std::to_string(index);
  lower_sublayer(build, drafter, layer.attention_norm, layer.attention_conv, [&](const Operand& input) {
    const Rows queries = build.project("q_proj", layer.attention.q_proj, input);
    store(build, cache, input, queries);
    const Operand attended = build.operand(queries.width);
    build.add("attend", RingAttend{queries, cache.store.ring, drafter.window, build.floats(layer.sinks), attended});
    return build.project("o_proj", layer.attention.o_proj, attended);
  });
  build.trace(name + ".attention", build.residual);
  lower_sublayer(build, drafter, layer.mlp_norm, layer.mlp_conv, [&](const Operand& input) {
    return build.project("down_proj", layer.mlp.down, activate(build, layer.mlp, input));
  });
  build.trace(name + ".output", build.residual);
}

void lower_proposing(Builder& build, const LiLiCorr& drafter, std::span<const LayerCache> caches, const Trail& trail) {
  build.max_rows = kMaxRoundRows;
  build.add("embed", Embed{build.embeddings, build.residual});
  for (size_t i = 0; i < caches.size(); ++i) lower_layer(build, drafter, i, caches[i]);

  const Rowwise normed = norm_both_ways(build, build.residual, drafter.final_norm);
  build.trace("normed", normed.output);
  const Rows logits = build.program.logits;
  build.multiply("lm_head", storing(drafter.head ? build.pack(*drafter.head) : build.head, normed.operand, logits));
  build.trace("logits", logits);
  const Rows context = build.rows(build.model.hidden());
  build.add("recall", Recall{trail, {}, context});
  lower_corrector(build, drafter, {normed.output, logits, context});
  build.program.propose = build.finish();
}

}  // namespace

void lower_lilicorr(Builder& build, const LiLiCorr& drafter, const Operand& taps) {
  build.chosen("LiLiCorr",
               "map_rows, remember_rows, recall_rows, store_heads, convolve_blocks, attend_ring (mma.sync)");
  build.norm_epsilon = drafter.norm_epsilon;
  const Trail trail = make_trail(build);
  std::vector<LayerCache> caches;
  caches.reserve(drafter.layers.size());
  for (const LiLiCorr::Layer& layer : drafter.layers) caches.push_back(make_cache(build, drafter, layer));

  const size_t scratch = build.memory.workspace.used();
  lower_taps(build, drafter, taps);
  lower_following(build, drafter, taps, caches, trail);
  build.memory.workspace.rewind(scratch);
  lower_proposing(build, drafter, caches, trail);
}

}  // namespace tf::sdk::cuda
