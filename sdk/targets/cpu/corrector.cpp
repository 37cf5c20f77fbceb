#include "sdk/targets/cpu/corrector.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "sdk/ops/activation/cpu.h"
#include "sdk/ops/candidates/cpu.h"
#include "sdk/ops/candidates/node_grid.h"
#include "sdk/ops/embed/cpu.h"
#include "sdk/ops/node_attention/cpu.h"
#include "sdk/ops/walk/cpu.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

struct CorrectorBuffers {
  // A row for each node.
  Rows log_probs;
  Rows features;
  Rows embedded;
  Rows nodes;
  Rows normed;
  Rows mixed;
  Rows joint;  // [nodes, 3 * width]
  Rows inner;
  Rows in;
  Rows out;
  Rows scores;
  // A row for each of the blocks' rows.
  Rows passed;
  Rows anchor;
  Rows start;

  CorrectorBuffers(const LiLiCorr& drafter, size_t lanes, Scratch& scratch) {
    const Corrector& corrector = drafter.corrector;
    const size_t count = lanes * drafter.nodes();
    for (Rows* rows : {&log_probs, &scores}) *rows = scratch.take(count, 1);
    for (Rows* rows : {&nodes, &normed, &mixed}) *rows = scratch.take(count, corrector.width());
    for (Rows* rows : {&in, &out}) *rows = scratch.take(count, corrector.in_head.weight.rows);
    for (Rows* rows : {&passed, &anchor}) *rows = scratch.take(lanes * drafter.block_rows, corrector.width());
    features = scratch.take(count, Corrector::kFeatures);
    embedded = scratch.take(count, corrector.token_proj.weight.cols);
    joint = scratch.take(count, size_t{3} * corrector.width());
    inner = scratch.take(count, corrector.layers.front().up.weight.rows);
    start = scratch.take(lanes * drafter.block_rows, corrector.start_head.weight.rows);
  }
};

void apply_silu(Rows x) {
  for (size_t row = 0; row < x.count; ++row) std::ranges::transform(x[row], x[row].begin(), silu);
}

// One batch of proposals on its way through the corrector.
class Correction {
 public:
  Correction(const Model& model, const Pass& pass, const TraceSink& trace)
      : model_(model),
        drafter_(std::get<LiLiCorr>(model.drafter)),
        corrector_(drafter_.corrector),
        grid_{drafter_.slots(), corrector_.candidates},
        pass_(pass),
        trace_(trace),
        buffers_(drafter_, pass.runs.size(), pass_.scratch),
        tokens_(buffers_.nodes.count) {}

  void run(const DraftBlocks& blocks) {
    choose_candidates(blocks.logits);
    make_nodes(blocks.normed);
    for (size_t i = 0; i < corrector_.layers.size(); ++i) {
      mix_nodes(corrector_.layers[i], "draft.corrector." + std::to_string(i));
    }
    make_factors(blocks.context);
    walk_lanes();
  }

 private:
  void apply(const Affine& affine, Rows x, Rows y) const {
    multiply(pass_.pool, affine.weight, x, y);
    std::vector<float> bias = affine.bias.values();
    add({bias.data(), y.count, y.width, 0}, y);
  }

  void add_to_nodes(const Affine& affine, Rows x) const {
    apply(affine, x, buffers_.mixed);
    add(buffers_.mixed, buffers_.nodes);
  }

  void norm(Rows x, const Vector& gain, Rows y) const {
    normalize(pass_.pool, x, gain.values(), drafter_.norm_epsilon, y);
  }

  void choose_candidates(Rows logits) {
    const size_t count = corrector_.candidates;
    const std::vector<float> gain = corrector_.feature_gain.values();
    const std::vector<float> bias = corrector_.feature_bias.values();
    pass_.pool.for_each(tokens_.size() / count, kExpCost * logits.width, [&](size_t slot) {
      const size_t first = slot * count;
      top_candidates(
          logits[grid_.block_row(first)], gain, bias,
          {{&tokens_[first], count}, {buffers_.log_probs.data + first, count}, buffers_.features.slice(first, count)});
    });
    if (trace_) trace_("draft.candidates", "I32", tokens_.data(), static_cast<uint32_t>(tokens_.size()), 1);
    report(trace_, "draft.log_probs", buffers_.log_probs);
  }

  void make_nodes(Rows normed) const {
    embed(model_.embeddings, tokens_, buffers_.embedded);
    apply(corrector_.token_proj, buffers_.embedded, buffers_.nodes);
    apply(corrector_.feature_up, buffers_.features, buffers_.normed);
    apply_silu(buffers_.normed);
    add_to_nodes(corrector_.feature_down, buffers_.normed);
    apply(corrector_.hidden_proj, normed, buffers_.passed);

    const size_t width = corrector_.width();
    const std::vector<float> of_slot = corrector_.slot_embedding.values();
    const std::vector<float> of_rank = corrector_.rank_embedding.values();
    for (size_t node = 0; node < tokens_.size(); ++node) {
      const std::span<const float> passed = buffers_.passed[grid_.block_row(node)];
      const size_t slot = grid_.slot(node);
      const size_t rank = node % corrector_.candidates;
      for (size_t i = 0; i < width; ++i) {
        buffers_.nodes[node][i] += passed[i] + of_slot[slot * width + i] + of_rank[rank * width + i];
      }
    }
    report(trace_, "draft.nodes", buffers_.nodes);
  }

  void mix_nodes(const Corrector::Layer& layer, const std::string& name) const {
    norm(buffers_.nodes, layer.attention_norm, buffers_.normed);
    apply(layer.in_proj, buffers_.normed, buffers_.joint);
    const std::vector<float> relative = corrector_.relative_slot_bias.values();
    const std::vector<float> same = corrector_.same_slot_bias.values();
    const size_t nodes = drafter_.nodes();
    const size_t heads = corrector_.heads;
    pass_.pool.for_each(pass_.runs.size() * heads, 2 * nodes * nodes * corrector_.width() / heads, [&](size_t task) {
      const size_t first = task / heads * nodes;
      node_attention(buffers_.joint.slice(first, nodes), corrector_.candidates, {relative, same}, task % heads,
                     buffers_.normed.slice(first, nodes));
    });
    add_to_nodes(layer.out_proj, buffers_.normed);
    report(trace_, name + ".attention", buffers_.nodes);

    norm(buffers_.nodes, layer.mlp_norm, buffers_.normed);
    apply(layer.up, buffers_.normed, buffers_.inner);
    apply_silu(buffers_.inner);
    add_to_nodes(layer.down, buffers_.inner);
    report(trace_, name + ".output", buffers_.nodes);
  }

  void make_factors(Rows context) const {
    apply(corrector_.context_proj, context, buffers_.anchor);
    norm(buffers_.anchor, corrector_.anchor_norm, buffers_.anchor);
    report(trace_, "draft.anchor", buffers_.anchor);
    apply(corrector_.start_head, buffers_.anchor, buffers_.start);
    report(trace_, "draft.start", buffers_.start);

    const size_t width = corrector_.width();
    norm(buffers_.nodes, corrector_.output_norm, buffers_.joint.columns(0, width));
    for (size_t node = 0; node < tokens_.size(); ++node) {
      const std::span<float> joint = buffers_.joint[node];
      const std::span<const float> anchor = buffers_.anchor[grid_.block_row(node)];
      std::ranges::copy(anchor, &joint[width]);
      std::ranges::transform(joint.first(width), anchor, &joint[2 * width], std::multiplies());
    }
    apply(corrector_.factor_proj, buffers_.joint, buffers_.normed);
    apply_silu(buffers_.normed);
    apply(corrector_.in_head, buffers_.normed, buffers_.in);
    report(trace_, "draft.in", buffers_.in);
    apply(corrector_.out_head, buffers_.normed, buffers_.out);
    report(trace_, "draft.out", buffers_.out);
  }

  void walk_lanes() const {
    const size_t nodes = drafter_.nodes();
    for (size_t i = 0; i < pass_.runs.size(); ++i) {
      const Run& run = pass_.runs[i];
      const size_t first = i * nodes;
      const Lattice lattice{{&tokens_[first], nodes},        buffers_.start[i * drafter_.block_rows],
                            buffers_.in.slice(first, nodes), buffers_.out.slice(first, nodes),
                            corrector_.score_scale,          corrector_.least_length};
      std::array<int32_t, kMaxDraftDepth> path{};
      walk(lattice, *run.proposal->sampling, run.position + 1, {buffers_.scores.data + first, nodes},
           std::span(path).first(drafter_.slots()));
      std::copy_n(path.begin(), run.proposal->depth, run.proposal->drafts);
    }
    report(trace_, "draft.scores", buffers_.scores);
  }

  const Model& model_;
  const LiLiCorr& drafter_;
  const Corrector& corrector_;
  NodeGrid grid_;
  Pass pass_;
  const TraceSink& trace_;
  CorrectorBuffers buffers_;
  std::vector<int32_t> tokens_;  // [nodes]
};

}  // namespace

void correct(const Model& model, const Pass& proposals, const DraftBlocks& blocks, const TraceSink& trace) {
  Correction(model, proposals, trace).run(blocks);
}

uint64_t corrector_scratch_bytes(const LiLiCorr& drafter) {
  Scratch scratch;
  [[maybe_unused]] const CorrectorBuffers buffers(drafter, kMaxLanes, scratch);
  return scratch.bytes();
}

}  // namespace tf::sdk::cpu
