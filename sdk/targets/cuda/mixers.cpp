// Each kind of block as a list of plain ops.
#include "sdk/targets/cuda/mixers.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "sdk/model/custom_mixer.h"
#include "sdk/ops/activation/cuda.h"
#include "sdk/ops/attention/cuda.h"
#include "sdk/ops/combine/cuda.h"
#include "sdk/ops/gated_norm/cuda.h"
#include "sdk/ops/mamba_conv_scan/cuda.h"
#include "sdk/ops/rope/cuda.h"
#include "sdk/ops/route/cuda.h"

namespace tf::sdk::cuda {
namespace {

void need_quads(const std::string& what, uint32_t value, uint32_t most) {
  need_kernel(value <= most && value % 4 == 0, what, value, "multiples of 4 up to " + std::to_string(most));
}

void lower_mixer(Builder& build, const Mamba& mamba, const Operand& input) {
  need_quads("a Mamba scan with head_dim", mamba.head_dim, kMaxMambaHeadDim);
  need_quads("a Mamba scan with state size", mamba.state_size, kMaxStateSize);
  need_at_most("a Mamba conv with kernel size", mamba.conv_taps, kConvTaps);
  build.chosen("mamba", "mamba_conv_steps and mamba_scan_head, or mamba_conv_scan_head; gated_norm_groups");
  const uint32_t inner = mamba.inner_width();
  const uint32_t channels = mamba.conv_width();

  MambaConv conv;
  conv.projected = build.project("in_proj", mamba.in_proj, input);
  conv.first_column = inner;
  conv.channels = channels;
  conv.heads = mamba.heads;
  conv.taps = build.floats(channels * kConvTaps, [&mamba, channels] {
    const std::vector<float> stored = mamba.conv_weight.values();
    std::vector<float> taps(size_t{channels} * kConvTaps);
    for (size_t i = 0; i < stored.size(); ++i) {
      taps[(i / mamba.conv_taps + 1) * kConvTaps - mamba.conv_taps + i % mamba.conv_taps] = stored[i];
    }
    return taps;
  });
  conv.bias = build.floats(channels + mamba.heads, [&mamba, channels] {
    std::vector<float> bias = mamba.conv_bias.values();
    bias.resize(channels);
    std::ranges::copy(mamba.dt_bias.values(), std::back_inserter(bias));
    return bias;
  });
  conv.decay_rate = build.floats(mamba.heads, [&mamba] {
    std::vector<float> rates = mamba.a_log.values();
    for (float& rate : rates) rate = -std::exp(rate);
    return rates;
  });
  conv.ring = rows_in(build.memory.lane_state, channels + mamba.heads, size_t{build.memory.lanes} * kRingRows);
  static_assert(kMaxRoundRows + kMaxLanes * kMaxWindowRows <= kMaxPieceRows, "room for a round's steps");
  conv.steps = build.rows(channels + 4 * mamba.heads);

  const MambaScan scan{conv.steps,
                       mamba.heads,
                       mamba.head_dim,
                       mamba.groups,
                       mamba.state_size,
                       build.floats(mamba.skip),
                       rows_in(build.memory.lane_state, inner * mamba.state_size, build.memory.lanes),
                       build.rows(inner)};
  build.program.settle.launches.push_back(build.add("conv_scan", MambaConvScan{conv, scan}));
  build.program.state.emplace_back([state = scan.state, ring = conv.ring](const Prefix& prefix, Regions& regions) {
    regions.add(state.row(prefix.lane), state.width);
    regions.add_last_rows(kConvTaps - 1, prefix.position, ring.width,
                          [&](uint32_t position) { return ring.row(prefix.lane * kRingRows + position % kRingRows); });
  });
  const Operand gated = build.operand(inner);
  build.add("gated_norm", GatedNorm{scan.output, conv.projected, build.floats(mamba.gate_norm), mamba.groups,
                                    build.model.norm_epsilon, gated});
  build.add_to_residual("out_proj", mamba.out_proj, gated);
}

void lower_mixer(Builder& build, const Attention& attention, const Operand& input) {
  need_attention_kernel(attention);
  build.chosen("prompt attention", "rope_append, attend_prompt (mma.sync)");
  build.chosen("decode attention", "rope_append, attend_split (mma.sync), merge_splits");

  RopeAppend append;
  append.queries = build.project("q_proj", attention.q_proj, input, Company::kLeader);
  append.keys = build.project("k_proj", attention.k_proj, input, Company::kFollower);
  append.values = build.project("v_proj", attention.v_proj, input, Company::kFollower);
  append.frequencies = build.frequencies(attention);
  append.cache = build.kv_cache(attention);
  build.add("append", append);
  build.add_to_residual("o_proj", attention.o_proj, attend(build, append.queries, append.cache));
}

void lower_mixer(Builder& build, const Mlp& mlp, const Operand& input) {
  build.add_to_residual("down_proj", mlp.down, activate(build, mlp, input));
}

void lower_mixer(Builder& build, const Custom& custom, const Operand& input) { custom->lower_cuda(build, input); }

PackedMatrix pack_experts(Builder& build, const std::vector<Mlp>& experts, Matrix Mlp::*direction) {
  std::vector<const Matrix*> stack(experts.size());
  std::ranges::transform(experts, stack.begin(), [&](const Mlp& expert) { return &(expert.*direction); });
  return build.pack(stack);
}

Route route(Builder& build, const Moe& moe, const Rows& logits) {
  const uint32_t experts = moe.router.rows;
  need_at_most("routing over an expert count of", experts, kMaxExperts);
  need_at_most("routing with experts per token", moe.top_k, kMaxTopK);
  need_at_most("routing with a group count of", moe.expert_groups, kMaxExpertGroups);
  build.chosen("routing", "route_rows or route_one_row, combine_experts");
  const size_t slots = build.max_rows * moe.top_k;
  Arena& workspace = build.memory.workspace;

  Route op;
  op.logits = logits;
  op.bias = build.floats(experts, [&moe] { return moe.router_bias.values(); });
  op.expert_groups = moe.expert_groups;
  op.kept_groups = moe.kept_groups;
  op.normalize = moe.normalize_weights;
  op.scale = moe.routed_scale;
  op.chosen = workspace.take<int32_t>(slots);
  op.weights = workspace.take<float>(slots);
  op.slots = workspace.take<uint32_t>(slots);
  op.groups = {workspace.take<ExpertTask>(slots), workspace.take<uint32_t>(slots), experts, moe.top_k};
  op.blocks_done = build.route_blocks_done;
  op.distinct_experts = build.program.distinct_experts + build.program.blocks.size();
  build.add("route", op);
  build.trace("experts", "I32", op.chosen, moe.top_k);
  build.block.chosen_experts = op.chosen;
  build.block.top_k = moe.top_k;
  return op;
}

// Repeats the launches from `first` on in the order that suits a lone row. Its chain of kernels is so short that a join
// ahead of the experts costs more than it hides, and the shared expert is best done early.
void add_lone_row_order(Builder& build, size_t first, Linear router, Linear latent_in) {
  std::vector<Launch>& launches = build.block.launches;
  for (Launch& launch : std::span(launches).subspan(first)) launch.passes = Passes::kOthers;
  const auto repeat = [&](const std::string& name) {
    Launch launch = *std::ranges::find(std::span(launches).subspan(first), name, &Launch::name);
    launch.joins = launch.branch == Branch::kSide;
    launch.passes = Passes::kLoneRow;
    launches.push_back(launch);
  };
  router.company = Company::kLeader;
  latent_in.company = Company::kFollower;
  build.add("router", router).passes = Passes::kLoneRow;
  build.add("latent_in", latent_in).passes = Passes::kLoneRow;
  for (const char* name : {"up_proj", "route", "down_proj", "experts.up_proj"}) repeat(name);
}

// The shared expert and the way into the latent space run beside the routing, which leaves the card nearly idle.
void lower_mixer(Builder& build, const Moe& moe, const Operand& input) {
  const size_t first = build.block.launches.size();
  Operand latent = input;
  Linear latent_in;
  if (moe.latent_in) {
    latent = build.operand(moe.latent_in->rows);
    latent_in = feeding(build.pack(*moe.latent_in), input, Epilogue::kOperand, latent);
    build.branch = Branch::kSide;
    build.multiply("latent_in", latent_in).joins = true;
    build.branch = Branch::kMain;
  }
  const Linear router = storing(build.pack(moe.router), input, build.rows(moe.router.rows));
  build.multiply("router", router);
  const Route routing = route(build, moe, router.sums);

  Linear up = feeding(pack_experts(build, moe.experts, &Mlp::up), latent, Epilogue::kReluSquared,
                      build.operand(moe.experts[0].up.rows, moe.top_k));
  up.groups = routing.groups;
  up.gather = true;
  build.multiply("experts.up_proj", up).joins = true;
  if (moe.shared) {
    const size_t first_shared = build.block.launches.size();
    build.branch = Branch::kSide;
    lower_mixer(build, *moe.shared, input);
    build.branch = Branch::kMain;
    build.block.launches[first_shared].joins = !moe.latent_in;
    if (moe.latent_in && !moe.shared->gate) add_lone_row_order(build, first, router, latent_in);
  }
  Linear down = storing(pack_experts(build, moe.experts, &Mlp::down), up.operand, build.rows(latent.width, moe.top_k));
  down.groups = routing.groups;
  build.multiply("experts.down_proj", down);

  Combine combine{down.sums, routing.slots, routing.weights, moe.top_k, {}, build.residual};
  if (moe.latent_out) {
    combine.operand = build.operand(latent.width);
    build.add("combine", combine);
    build.add_to_residual("latent_out", *moe.latent_out, combine.operand).joins = true;
  } else {
    build.add("combine", combine).joins = true;
  }
}

}  // namespace

void lower_block(Builder& build, const Block& block) {
  const Operand input = build.normed(block.norm);
  std::visit([&](const auto& mixer) { lower_mixer(build, mixer, input); }, block.mixer);
  build.trace("output", build.residual);
}

void need_attention_kernel(const Attention& attention) {
  need_kernel(has_attention_kernel(attention.head_dim), "attention with head_dim", attention.head_dim,
              "64 and one for 128");
}

Operand attend(Builder& build, const Rows& queries, const KvCache& cache) {
  const size_t rows = std::min<size_t>(build.max_rows, kMaxRoundRows);
  const size_t splits = rows * (queries.width / cache.head_dim) * kMaxKeySplits;
  const Attend op{queries, cache, build.memory.workspace.take<float>(splits * split_floats(cache.head_dim)),
                  build.operand(queries.width)};
  build.add("attend", op);
  return op.output;
}

Operand activate(Builder& build, const Mlp& mlp, const Operand& input) {
  const Operand hidden = build.operand(mlp.up.rows);
  if (mlp.gate) {
    build.add("silu_gate",
              SiluGate{build.project("gate_proj", *mlp.gate, input), build.project("up_proj", mlp.up, input), hidden});
    build.chosen("gated activation", "silu_gate");
  } else {
    build.multiply("up_proj", feeding(build.pack(mlp.up), input, Epilogue::kReluSquared, hidden));
  }
  return hidden;
}

}  // namespace tf::sdk::cuda
