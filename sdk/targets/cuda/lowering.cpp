// Each kind of block as a list of plain ops.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "sdk/error.h"
#include "sdk/ops/activation/cuda.h"
#include "sdk/ops/attention/cuda.h"
#include "sdk/ops/combine/cuda.h"
#include "sdk/ops/draw/cuda.h"
#include "sdk/ops/embed/cuda.h"
#include "sdk/ops/gated_norm/cuda.h"
#include "sdk/ops/linear/cuda.h"
#include "sdk/ops/mamba_conv/cuda.h"
#include "sdk/ops/mamba_scan/cuda.h"
#include "sdk/ops/rms_norm/cuda.h"
#include "sdk/ops/rope/cuda.h"
#include "sdk/ops/route/cuda.h"
#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {
namespace {

void need_kernel(bool exists, const std::string& what, uint32_t value, const std::string& served) {
  if (exists) return;
  throw Error(TF_UNSUPPORTED, "no CUDA kernel for " + what + " " + std::to_string(value) + ": there is one for " +
                                  served + ", and the cpu target takes any");
}

void need_at_most(const std::string& what, uint32_t value, uint32_t most) {
  need_kernel(value <= most, what, value, "up to " + std::to_string(most));
}

void need_quads(const std::string& what, uint32_t value, uint32_t most) {
  need_kernel(value <= most && value % 4 == 0, what, value, "multiples of 4 up to " + std::to_string(most));
}

Linear storing(const PackedMatrix& weights, const Operand& input, const Rows& sums) {
  Linear linear;
  linear.weights = weights;
  linear.input = input;
  linear.sums = sums;
  return linear;
}

Linear feeding(const PackedMatrix& weights, const Operand& input, Epilogue epilogue, const Operand& operand) {
  Linear linear = storing(weights, input, {});
  linear.epilogue = epilogue;
  linear.operand = operand;
  return linear;
}

class Lowering {
 public:
  Lowering(const Model& model, Memory& memory, const KernelSink& chosen)
      : model_(model), memory_(memory), chosen_(chosen) {}

  Program lower() && {
    program_.batch = memory_.workspace.take<Batch>(1);
    program_.drawn = memory_.workspace.take<int32_t>(kMaxRoundRows);
    program_.distinct_experts = memory_.workspace.take<uint64_t>(model_.blocks.size());
    route_blocks_done_ = memory_.workspace.take<uint32_t>(1);
    program_.residual = rows(model_.hidden());
    program_.pages_per_lane = divide_up(model_.max_context, kPageTokens * 64) * 64;
    program_.page_table = memory_.lane_state.take<uint32_t>(size_t{memory_.lanes} * program_.pages_per_lane);
    const size_t scratch = memory_.workspace.used();

    const PackedMatrix table = pack(model_.embeddings);
    add("embed", Embed{table, program_.residual});
    chosen_("embedding", "embed_tokens");
    program_.embedding = std::exchange(block_, {});

    for (const Block& block : model_.blocks) {
      const Operand input = normed(block.norm);
      std::visit([&](const auto& mixer) { mix(mixer, input); }, block.mixer);
      program_.blocks.push_back(std::exchange(block_, {}));
      memory_.workspace.rewind(scratch);
    }

    need_at_most("drawing from a vocabulary of", model_.vocab(), kMaxVocab);
    const Matrix& projection = model_.head.projection;
    const bool tied =
        projection.data != nullptr && projection.data == model_.embeddings.data && projection.rows == table.rows;
    program_.logits = rows(model_.vocab(), kMaxRoundRows);
    const Operand input = normed(model_.head.norm);
    multiply("lm_head", storing(tied ? table : pack(projection), input, program_.logits));
    add("draw", Draw{program_.logits, program_.drawn});
    chosen_("draw", "draw_tokens");
    program_.head = std::move(block_);
    return std::move(program_);
  }

 private:
  Rows rows(uint32_t width, size_t count = kMaxPieceRows) { return rows_in(memory_.workspace, width, count); }

  static Rows rows_in(Arena& arena, uint32_t width, size_t count) {
    return {arena.take<float>(count * padded(width)), width};
  }

  Operand operand(uint32_t width, size_t count = kMaxPieceRows) {
    return {memory_.workspace.take<uint16_t>(count * Operand{nullptr, width}.stride()), width};
  }

  const float* floats(uint32_t size, std::function<std::vector<float>()> values) {
    auto* destination = memory_.weights.take<float>(padded(size));
    program_.floats.push_back({std::move(values), destination, padded(size)});
    return destination;
  }

  const float* floats(const Vector& vector, uint32_t size) {
    return floats(size, [&vector] { return vector.values(); });
  }

  PackedMatrix pack(const std::vector<const Matrix*>& stack) {
    const Matrix& first = *stack.front();
    PackedMatrix packed{nullptr, nullptr, packed_format(first.format), first.rows, first.cols};
    for (const Matrix* matrix : stack) {
      auto* destination = memory_.weights.take<std::byte>(packed.matrix_bytes());
      if (matrix == &first) packed.data = destination;
      program_.matrices.push_back({matrix, destination});
    }
    packed.scales = floats(stack.size(), [stack] {
      std::vector<float> scales(stack.size());
      std::ranges::transform(stack, scales.begin(), &Matrix::scale);
      return scales;
    });
    return packed;
  }

  PackedMatrix pack(const Matrix& matrix) { return pack(std::vector{&matrix}); }

  PackedMatrix pack(const std::vector<Mlp>& experts, Matrix Mlp::*direction) {
    std::vector<const Matrix*> stack(experts.size());
    std::ranges::transform(experts, stack.begin(), [&](const Mlp& expert) { return &(expert.*direction); });
    return pack(stack);
  }

  template <typename Op>
  Launch& add(const std::string& name, const Op& op) {
    return block_.launches.emplace_back(
        Launch{name, [op](const Queue& queue, const Pass& pass) { run(queue, pass, op); }, branch_});
  }

  Launch& multiply(const std::string& name, const Linear& linear) {
    const std::string format = format_name(linear.weights.format);
    chosen_("prompt linear " + format, "tiled_product (mma.sync)");
    chosen_("decode linear " + format, "sliced_product (mma.sync)");
    return add(name, linear);
  }

  Rows project(const std::string& name, const Matrix& weights, const Operand& input) {
    const Rows output = rows(weights.rows);
    multiply(name, storing(pack(weights), input, output));
    return output;
  }

  Launch& add_to_residual(const std::string& name, const Matrix& weights, const Operand& input) {
    Linear linear = storing(pack(weights), input, program_.residual);
    linear.epilogue = Epilogue::kAdd;
    return multiply(name, linear);
  }

  Operand normed(const Vector& weight) {
    const Operand output = operand(model_.hidden());
    add("norm", RmsNorm{program_.residual, floats(weight, weight.size), model_.norm_epsilon, output});
    chosen_("norm", "rms_norm_rows");
    return output;
  }

  void mix(const Mamba& mamba, const Operand& input) {
    need_quads("a Mamba scan with head_dim", mamba.head_dim, kMaxMambaHeadDim);
    need_quads("a Mamba scan with state size", mamba.state_size, kMaxStateSize);
    need_at_most("a Mamba conv with kernel size", mamba.conv_taps, kConvTaps);
    chosen_("mamba", "mamba_conv_steps, mamba_scan_head, gated_norm_groups");
    const uint32_t inner = mamba.inner_width();
    const uint32_t channels = mamba.conv_width();

    MambaConv conv;
    conv.projected = project("in_proj", mamba.in_proj, input);
    conv.first_column = inner;
    conv.channels = channels;
    conv.heads = mamba.heads;
    conv.taps = floats(channels * kConvTaps, [&mamba, channels] {
      const std::vector<float> stored = mamba.conv_weight.values();
      std::vector<float> taps(size_t{channels} * kConvTaps);
      for (size_t i = 0; i < stored.size(); ++i) {
        taps[(i / mamba.conv_taps + 1) * kConvTaps - mamba.conv_taps + i % mamba.conv_taps] = stored[i];
      }
      return taps;
    });
    conv.bias = floats(channels + mamba.heads, [&mamba, channels] {
      std::vector<float> bias = mamba.conv_bias.values();
      bias.resize(channels);
      std::ranges::copy(mamba.dt_bias.values(), std::back_inserter(bias));
      return bias;
    });
    conv.decay_rate = floats(mamba.heads, [&mamba] {
      std::vector<float> rates = mamba.a_log.values();
      for (float& rate : rates) rate = -std::exp(rate);
      return rates;
    });
    conv.ring = rows_in(memory_.lane_state, channels + mamba.heads, size_t{memory_.lanes} * kRingRows);
    static_assert(kMaxRoundRows + kMaxLanes * kMaxWindowRows <= kMaxPieceRows, "room for a round's steps");
    conv.steps = rows(channels + 4 * mamba.heads);
    add("conv", conv);

    const MambaScan scan{conv.steps,
                         mamba.heads,
                         mamba.head_dim,
                         mamba.groups,
                         mamba.state_size,
                         floats(mamba.skip, mamba.heads),
                         rows_in(memory_.lane_state, inner * mamba.state_size, memory_.lanes),
                         rows(inner)};
    add("scan", scan);
    const Operand gated = operand(inner);
    add("gated_norm", GatedNorm{scan.output, conv.projected, floats(mamba.gate_norm, inner), mamba.groups,
                                model_.norm_epsilon, gated});
    add_to_residual("out_proj", mamba.out_proj, gated);
  }

  void mix(const Attention& attention, const Operand& input) {
    const uint32_t head_dim = attention.head_dim;
    need_kernel(has_attention_kernel(head_dim), "attention with head_dim", head_dim, "64 and one for 128");
    chosen_("prompt attention", "rope_append, attend_prompt (mma.sync)");
    chosen_("decode attention", "rope_append, attend_split (mma.sync), merge_splits");

    RopeAppend append;
    branch_ = Branch::kSide;
    append.keys = project("k_proj", attention.k_proj, input);
    block_.launches.back().joins = true;
    append.values = project("v_proj", attention.v_proj, input);
    branch_ = Branch::kMain;
    append.queries = project("q_proj", attention.q_proj, input);
    if (!attention.rope_frequencies.empty()) {
      append.frequencies = floats(head_dim / 2, [&attention] { return attention.rope_frequencies; });
    }
    append.cache = {nullptr, program_.page_table, program_.pages_per_lane, attention.kv_heads, head_dim};
    append.cache.data = memory_.kv_pool.take<uint16_t>(memory_.pages * append.cache.page_values());
    add("append", append).joins = true;

    const size_t splits = size_t{kMaxRoundRows} * attention.heads * kMaxKeySplits;
    const Attend attend{append.queries, append.cache, memory_.workspace.take<float>(splits * split_floats(head_dim)),
                        operand(attention.heads * head_dim)};
    add("attend", attend);
    add_to_residual("o_proj", attention.o_proj, attend.output);
  }

  void mix(const Mlp& mlp, const Operand& input) {
    const Operand hidden = operand(mlp.up.rows);
    if (mlp.gate) {
      add("silu_gate", SiluGate{project("gate_proj", *mlp.gate, input), project("up_proj", mlp.up, input), hidden});
      chosen_("gated activation", "silu_gate");
    } else {
      multiply("up_proj", feeding(pack(mlp.up), input, Epilogue::kReluSquared, hidden));
    }
    add_to_residual("down_proj", mlp.down, hidden);
  }

  Route route(const Moe& moe, const Operand& input) {
    const uint32_t experts = moe.router.rows;
    need_at_most("routing over an expert count of", experts, kMaxExperts);
    need_at_most("routing with experts per token", moe.top_k, kMaxTopK);
    need_at_most("routing with a group count of", moe.expert_groups, kMaxExpertGroups);
    chosen_("routing", "route_rows, combine_experts");
    const size_t slots = size_t{kMaxPieceRows} * moe.top_k;
    Arena& workspace = memory_.workspace;

    Route op;
    op.logits = project("router", moe.router, input);
    op.bias = floats(moe.router_bias, experts);
    op.expert_groups = moe.expert_groups;
    op.kept_groups = moe.kept_groups;
    op.normalize = moe.normalize_weights;
    op.scale = moe.routed_scale;
    op.chosen = workspace.take<int32_t>(slots);
    op.weights = workspace.take<float>(slots);
    op.slots = workspace.take<uint32_t>(slots);
    op.groups = {workspace.take<ExpertTask>(slots), workspace.take<uint32_t>(slots), experts, moe.top_k};
    op.blocks_done = route_blocks_done_;
    op.distinct_experts = program_.distinct_experts + program_.blocks.size();
    add("route", op);
    block_.chosen_experts = op.chosen;
    block_.top_k = moe.top_k;
    return op;
  }

  // The shared expert and the way into the latent space run beside the routing, which leaves the card nearly idle.
  void mix(const Moe& moe, const Operand& input) {
    Operand latent = input;
    if (moe.latent_in) {
      latent = operand(moe.latent_in->rows);
      branch_ = Branch::kSide;
      multiply("latent_in", feeding(pack(*moe.latent_in), input, Epilogue::kOperand, latent)).joins = true;
      branch_ = Branch::kMain;
    }
    const Route routing = route(moe, input);
    const size_t slots = size_t{kMaxPieceRows} * moe.top_k;

    Linear up =
        feeding(pack(moe.experts, &Mlp::up), latent, Epilogue::kReluSquared, operand(moe.experts[0].up.rows, slots));
    up.groups = routing.groups;
    up.gather = true;
    multiply("experts.up_proj", up).joins = true;
    if (moe.shared) {
      const size_t first = block_.launches.size();
      branch_ = Branch::kSide;
      mix(*moe.shared, input);
      branch_ = Branch::kMain;
      block_.launches[first].joins = !moe.latent_in;
    }
    Linear down = storing(pack(moe.experts, &Mlp::down), up.operand, rows(latent.width, slots));
    down.groups = routing.groups;
    multiply("experts.down_proj", down);

    Combine combine{down.sums, routing.slots, routing.weights, moe.top_k, {}, program_.residual};
    if (moe.latent_out) {
      combine.operand = operand(latent.width);
      add("combine", combine);
      add_to_residual("latent_out", *moe.latent_out, combine.operand).joins = true;
    } else {
      add("combine", combine).joins = true;
    }
  }

  const Model& model_;
  Memory& memory_;
  const KernelSink& chosen_;
  Program program_;
  LoweredBlock block_;
  Branch branch_ = Branch::kMain;
  uint32_t* route_blocks_done_ = nullptr;
};

}  // namespace

Program lower(const Model& model, Memory& memory, const KernelSink& chosen) {
  return Lowering(model, memory, chosen).lower();
}

}  // namespace tf::sdk::cuda
