#include "sdk/drafters/lilicorr/corrector.h"

#include "sdk/drafters/lilicorr/candidates.h"
#include "sdk/drafters/lilicorr/node_attention.h"
#include "sdk/drafters/lilicorr/walk.h"
#include "sdk/drafters/norm.h"
#include "sdk/ops/embed.h"

namespace tf::sdk {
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

// [heads, 2 * slots + 1], from the first node of each slot.
std::vector<float> bias_by_distance(const Corrector& corrector, const NodeGrid& grid) {
  const std::vector<float> by_node = corrector.node_bias.values();
  const size_t nodes = grid.nodes();
  const size_t distances = 2 * grid.slots + 1;
  std::vector<float> table(corrector.heads * distances);
  for (size_t head = 0; head < corrector.heads; ++head) {
    for (size_t query = 0; query < nodes; query += grid.candidates) {
      for (size_t key = 0; key < nodes; key += grid.candidates) {
        table[head * distances + grid.slots + grid.slot(query) - grid.slot(key)] =
            by_node[(head * nodes + query) * nodes + key];
      }
    }
  }
  return table;
}

// [count]: the block row of each node's slot.
std::vector<uint32_t> block_rows_of_nodes(const NodeGrid& grid, uint32_t count) {
  std::vector<uint32_t> rows(count);
  for (uint32_t node = 0; node < count; ++node) rows[node] = grid.block_row(node);
  return rows;
}

class CorrectorLowering {
 public:
  CorrectorLowering(Builder& build, const LiLiCorr& drafter)
      : build_(build),
        corrector_(drafter.corrector),
        grid_{drafter.slots(), corrector_.candidates},
        max_nodes_(build.max_rows / drafter.block_rows * grid_.nodes()),
        block_rows_(build.upload<uint32_t>(build.lasting, max_nodes_, [grid = grid_, count = max_nodes_] {
          return block_rows_of_nodes(grid, count);
        })) {}

  const int32_t* lower(const PackedMatrix& embeddings, const DraftBlocks& blocks) {
    const Rows context = affine("context_proj", corrector_.context_proj, build_.to_operand(blocks.context));
    const Rowwise anchor = norm_both_ways(build_, context, corrector_.anchor_norm);
    build_.trace("anchor", anchor.output);
    Walk walk{.grid = grid_,
              .start = affine("anchor_out_head", corrector_.start_head, anchor.operand),
              .scale = corrector_.score_scale,
              .least_length = corrector_.least_length,
              .scores = build_.scratch.take<float>(max_nodes_),
              .paths = build_.scratch.take<int32_t>(build_.max_rows)};
    build_.trace("start", walk.start);

    // From here on there is a row for each node.
    build_.rows_per_run = grid_.nodes();
    build_.max_rows = max_nodes_;
    const TopCandidates top = choose_candidates(blocks.logits);
    walk.tokens = top.tokens;
    const Rows nodes = make_nodes(embeddings, top, blocks.normed);
    for (size_t i = 0; i < corrector_.layers.size(); ++i) {
      mix_nodes(corrector_.layers[i], nodes, "corrector." + std::to_string(i));
    }
    const Operand factors = activated("factor_input_proj", corrector_.factor_proj, join(nodes, anchor.output));
    walk.in = affine("in_head", corrector_.in_head, factors);
    build_.trace("in", walk.in);
    walk.out = affine("out_head", corrector_.out_head, factors);
    build_.trace("out", walk.out);
    build_.add("walk", walk).rows_per_run = 0;
    build_.trace("scores", "F32", walk.scores, 1);
    build_.rows_per_run = 0;
    return walk.paths;
  }

 private:
  Rows affine(const std::string& name, const Affine& part, const Operand& input) {
    const Rows output = build_.project(name, part.weight, input);
    build_.add_bias(name + ".bias", part.bias, output);
    return output;
  }

  Operand activated(const std::string& name, const Affine& part, const Operand& input) {
    const Rowwise op{.input = build_.project(name, part.weight, input),
                     .bias = build_.floats(name + ".bias", part.bias, part.weight.rows),
                     .activation = Activation::kSilu,
                     .operand = build_.operand(part.weight.rows)};
    build_.add("silu", op);
    return op.operand;
  }

  void accumulate(const std::string& name, const Affine& part, const Operand& input, const Rows& nodes) {
    build_.accumulate(name, part.weight, input, nodes);
    build_.add_bias(name + ".bias", part.bias, nodes);
  }

  TopCandidates choose_candidates(const Rows& logits) {
    const TopCandidates top{logits,
                            grid_,
                            build_.floats("feature_norm", corrector_.feature_gain, Corrector::kFeatures),
                            build_.floats("feature_norm.bias", corrector_.feature_bias, Corrector::kFeatures),
                            build_.scratch.take<int32_t>(max_nodes_),
                            build_.scratch.take<float>(max_nodes_),
                            build_.operand(Corrector::kFeatures)};
    build_.add("candidates", top);
    build_.trace("candidates", "I32", top.tokens, 1);
    build_.trace("log_probs", "F32", top.log_probs, 1);
    return top;
  }

  Rows make_nodes(const PackedMatrix& embeddings, const TopCandidates& top, const Rows& normed) {
    const Rows embedded = build_.rows(embeddings.cols);
    build_.add("embed", Embed{.table = embeddings, .output = embedded, .tokens = top.tokens});
    const Rows nodes = build_.project("token_proj", corrector_.token_proj.weight, build_.to_operand(embedded));

    const Rowwise spread{.input = normed, .input_rows = block_rows_, .operand = build_.operand(normed.width)};
    build_.add("spread", spread);
    build_.accumulate("pass_hidden_proj", corrector_.hidden_proj.weight, spread.operand, nodes);
    const Operand features = activated("feature_up", corrector_.feature_up, top.features);
    build_.accumulate("feature_down", corrector_.feature_down.weight, features, nodes);

    const float* constants = build_.floats(grid_.nodes() * nodes.width, [&corrector = corrector_, grid = grid_] {
      return node_constants(corrector, grid);
    });
    build_.add("bias", Rowwise{.input = nodes, .bias = constants, .bias_rows = grid_.nodes(), .output = nodes});
    build_.trace("nodes", nodes);
    return nodes;
  }

  void mix_nodes(const Corrector::Layer& layer, const Rows& nodes, const std::string& name) {
    const uint32_t heads = corrector_.heads;
    const uint32_t biases = heads * (2 * grid_.slots + 1);
    NodeAttend attend{affine("in_proj", layer.in_proj, Norm(layer.attention_norm).lower(build_, nodes)), grid_, heads};
    if (corrector_.node_bias.size > 0) {
      attend.relative_bias =
          build_.floats(biases, [&corrector = corrector_, grid = grid_] { return bias_by_distance(corrector, grid); });
      attend.same_bias = build_.floats(heads, [heads] { return std::vector<float>(heads); });
    } else {
      attend.relative_bias = build_.floats("relative_slot_bias", corrector_.relative_slot_bias, biases);
      attend.same_bias = build_.floats("same_slot_bias", corrector_.same_slot_bias, heads);
    }
    attend.output = build_.operand(nodes.width);
    build_.add("attend", attend);
    accumulate("out_proj", layer.out_proj, attend.output, nodes);
    build_.trace(name + ".attention", nodes);
    accumulate("down_proj", layer.down, activated("up_proj", layer.up, Norm(layer.mlp_norm).lower(build_, nodes)),
               nodes);
    build_.trace(name + ".output", nodes);
  }

  // Each normed node, its lane's anchor, and their product.
  Operand join(const Rows& nodes, const Rows& anchor) {
    const uint32_t width = nodes.width;
    const Operand joint = build_.operand(3 * width);
    const Rows normed = build_.rows(width);
    build_.add("norm", Rowwise{.input = nodes,
                               .gain = build_.floats("output_norm", corrector_.output_norm, width),
                               .epsilon = build_.norm_epsilon,
                               .output = normed,
                               .operand = joint});
    Rowwise spread{.input = anchor, .input_rows = block_rows_, .operand = joint, .first_column = width};
    build_.add("join", spread);
    spread.factor = normed;
    spread.first_column = 2 * width;
    build_.add("join", spread);
    return joint;
  }

  Builder& build_;
  const Corrector& corrector_;
  const NodeGrid grid_;
  const uint32_t max_nodes_;
  const uint32_t* const block_rows_;
};

}  // namespace

const int32_t* lower_corrector(Builder& build, const LiLiCorr& drafter, const PackedMatrix& embeddings,
                               const DraftBlocks& blocks) {
  return CorrectorLowering(build, drafter).lower(embeddings, blocks);
}

}  // namespace tf::sdk
