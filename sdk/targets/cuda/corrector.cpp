#include "sdk/ops/candidates/cuda.h"
#include "sdk/ops/embed/cuda.h"
#include "sdk/ops/node_attention/cuda.h"
#include "sdk/ops/walk/cuda.h"
#include "sdk/targets/cuda/drafters.h"

namespace tf::sdk::cuda {
namespace {

// [nodes, width]: all that a node gets whatever its token, the projections' biases too.
std::vector<float> node_constants(const Corrector& corrector, const NodeGrid& grid) {
  const size_t width = corrector.width();
  const std::vector<float> of_slot = corrector.slot_embedding.values();
  const std::vector<float> of_rank = corrector.rank_embedding.values();
  std::vector<float> table(grid.nodes() * width);
  for (size_t i = 0; i < table.size(); ++i) {
    const size_t node = i / width;
    table[i] = of_slot[grid.slot(node) * width + i % width] + of_rank[node % grid.candidates * width + i % width];
  }
  for (const Affine* affine : {&corrector.token_proj, &corrector.hidden_proj, &corrector.feature_down}) {
    const std::vector<float> bias = affine->bias.values();
    for (size_t i = 0; i < table.size(); ++i) table[i] += bias[i % width];
  }
  return table;
}

class CorrectorLowering {
 public:
  CorrectorLowering(Builder& build, const LiLiCorr& drafter)
      : build_(build), corrector_(drafter.corrector), grid_{drafter.slots(), corrector_.candidates} {}

  void lower(const DraftBlocks& blocks) {
    build_.chosen("LiLiCorr corrector", "top_candidates, attend_nodes, walk_slots");
    const Rowwise anchor = norm_both_ways(
        build_, affine("context_proj", corrector_.context_proj, to_operand(blocks.context)), corrector_.anchor_norm);
    build_.trace("anchor", anchor.output);
    Walk walk{.grid = grid_,
              .tokens = tokens_of(build_.program.second_batch),
              .start = affine("anchor_out_head", corrector_.start_head, anchor.operand),
              .scale = corrector_.score_scale,
              .least_length = corrector_.least_length,
              .paths = build_.program.drawn};
    build_.trace("start", walk.start);

    const View of_nodes{build_.program.second_batch, grid_.nodes()};
    build_.view = of_nodes;
    build_.max_rows = size_t{kMaxLanes} * grid_.nodes();
    make_nodes(blocks);
    for (size_t i = 0; i < corrector_.layers.size(); ++i)
      mix_nodes(corrector_.layers[i], "corrector." + std::to_string(i));
    const Operand factors = activated("factor_input_proj", corrector_.factor_proj, join(anchor.output));
    walk.in = affine("in_head", corrector_.in_head, factors);
    build_.trace("in", walk.in);
    walk.out = affine("out_head", corrector_.out_head, factors);
    build_.trace("out", walk.out);
    walk.scores = build_.memory.workspace.take<float>(build_.max_rows);

    build_.view = {};
    build_.add("walk", walk);
    build_.view = of_nodes;
    build_.trace("scores", "F32", walk.scores, 1);
  }

 private:
  Operand to_operand(const Rows& input, const NodeGrid& spread = {}) {
    const Operand operand = build_.operand(input.width);
    build_.add("round", Rowwise{.input = input, .spread = spread, .operand = operand});
    return operand;
  }

  void add_bias(const Rows& rows, const Vector& bias) {
    build_.add("bias", Rowwise{.input = rows, .bias = build_.floats(bias), .output = rows});
  }

  Rows affine(const std::string& name, const Affine& part, const Operand& input) {
    const Rows output = build_.project(name, part.weight, input);
    add_bias(output, part.bias);
    return output;
  }

  Operand activated(const std::string& name, const Affine& part, const Operand& input) {
    const Rowwise op{.input = build_.project(name, part.weight, input),
                     .bias = build_.floats(part.bias),
                     .silu = true,
                     .operand = build_.operand(part.weight.rows)};
    build_.add("silu", op);
    return op.operand;
  }

  void add_to_nodes(const std::string& name, const Affine& part, const Operand& input) {
    build_.add_to_residual(name, part.weight, input);
    add_bias(build_.residual, part.bias);
  }

  // The nodes become the residual stream.
  void make_nodes(const DraftBlocks& blocks) {
    const TopCandidates top{blocks.logits,
                            grid_,
                            build_.floats(corrector_.feature_gain),
                            build_.floats(corrector_.feature_bias),
                            tokens_of(build_.program.second_batch),
                            build_.memory.workspace.take<float>(build_.max_rows),
                            build_.operand(Corrector::kFeatures)};
    build_.add("candidates", top);
    build_.trace("candidates", "I32", top.tokens, 1);
    build_.trace("log_probs", "F32", top.log_probs, 1);

    // A kernel may read its batch early, so this one may not start before the last has written it.
    const Rows embedded = build_.rows(build_.model.hidden());
    Launch& embed = build_.add("embed", Embed{build_.embeddings, embedded});
    embed.run = [run = embed.run](const Queue& queue, const Pass& pass) { run({queue.stream, false}, pass); };

    build_.residual = build_.project("token_proj", corrector_.token_proj.weight, to_operand(embedded));
    build_.add_to_residual("pass_hidden_proj", corrector_.hidden_proj.weight, to_operand(blocks.normed, grid_));
    build_.add_to_residual("feature_down", corrector_.feature_down.weight,
                           activated("feature_up", corrector_.feature_up, top.features));
    const float* constants = build_.floats(grid_.nodes() * corrector_.width(), [&corrector = corrector_, grid = grid_] {
      return node_constants(corrector, grid);
    });
    build_.add(
        "bias",
        Rowwise{.input = build_.residual, .bias = constants, .bias_rows = grid_.nodes(), .output = build_.residual});
    build_.trace("nodes", build_.residual);
  }

  void mix_nodes(const Corrector::Layer& layer, const std::string& name) {
    const NodeAttend attend{affine("in_proj", layer.in_proj, build_.normed(layer.attention_norm)),
                            grid_,
                            corrector_.heads,
                            build_.floats(corrector_.relative_slot_bias),
                            build_.floats(corrector_.same_slot_bias),
                            build_.operand(corrector_.width())};
    build_.add("attend", attend);
    add_to_nodes("out_proj", layer.out_proj, attend.output);
    build_.trace(name + ".attention", build_.residual);
    add_to_nodes("down_proj", layer.down, activated("up_proj", layer.up, build_.normed(layer.mlp_norm)));
    build_.trace(name + ".output", build_.residual);
  }

  // Each normed node, its lane's anchor, and their product.
  Operand join(const Rows& anchor) {
    const uint32_t width = corrector_.width();
    const Operand joint = build_.operand(3 * width);
    const Rows nodes = build_.rows(width);
    build_.add("norm", Rowwise{.input = build_.residual,
                               .gain = build_.floats(corrector_.output_norm),
                               .epsilon = build_.norm_epsilon,
                               .output = nodes,
                               .operand = joint});
    build_.add("join", Rowwise{.input = anchor, .spread = grid_, .operand = joint, .first_column = width});
    build_.add("join",
               Rowwise{.input = anchor, .spread = grid_, .factor = nodes, .operand = joint, .first_column = 2 * width});
    return joint;
  }

  Builder& build_;
  const Corrector& corrector_;
  NodeGrid grid_;
};

}  // namespace

void lower_corrector(Builder& build, const LiLiCorr& drafter, const DraftBlocks& blocks) {
  CorrectorLowering(build, drafter).lower(blocks);
}

}  // namespace tf::sdk::cuda
