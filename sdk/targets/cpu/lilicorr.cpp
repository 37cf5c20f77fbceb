// A block's own keys and values go into the ring at its positions, where the next window's context replaces them.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "sdk/model/footprint.h"
#include "sdk/ops/block_conv/cpu.h"
#include "sdk/ops/embed/cpu.h"
#include "sdk/ops/ring_attention/cpu.h"
#include "sdk/ops/rope/cpu.h"
#include "sdk/targets/cpu/corrector.h"
#include "sdk/targets/cpu/drafter.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

struct BlockBuffers {
  // All [rows, hidden].
  Rows residual;
  Rows normed;
  Rows convolved;
  Rows mixed;

  Rows deltas;  // [rows, 2 sides, 2 taps, groups]
  Rows queries;
  Rows keys;
  Rows values;
  Rows attended;

  BlockBuffers(const LiLiCorr& drafter, size_t rows, Scratch& scratch) {
    const LiLiCorr::Layer& layer = drafter.layers.front();
    for (Rows* part : {&residual, &normed, &convolved, &mixed}) *part = scratch.take(rows, drafter.context_proj.rows);
    for (Rows* part : {&queries, &attended}) *part = scratch.take(rows, layer.attention.q_proj.rows);
    for (Rows* part : {&keys, &values}) *part = scratch.take(rows, layer.attention.k_proj.rows);
    deltas = scratch.take(rows, layer.attention_conv.projection.rows);
  }
};

uint64_t tap_bytes(const LiLiCorr& drafter) { return sizeof(float) * kMaxPassRows * drafter.context_proj.cols; }

uint64_t ring_bytes(const LiLiCorr& drafter) {
  return drafter.layers.size() * drafter.ring_rows() * token_bytes(drafter.layers.front().attention);
}

class LiLiCorrDrafter final : public Drafter {
 public:
  LiLiCorrDrafter(const LiLiCorr& drafter, const Setting& setting)
      : model_(setting.model),
        drafter_(drafter),
        trace_(setting.trace),
        taps_(setting.device, tap_bytes(drafter)),
        rings_(setting.lane_buffers.take(setting.config.lanes * ring_bytes(drafter))),
        contexts_(setting, model_.hidden()) {
    for (const LiLiCorr::Layer& layer : drafter.layers) mlps_.push_back(lower(layer.mlp, setting));
  }

  void tap(size_t block, Rows residual) override {
    for (size_t i = 0; i < drafter_.taps.size(); ++i) {
      if (drafter_.taps[i] != block) continue;
      const Rows tapped = taps(residual.count).columns(i * residual.width, residual.width);
      for (size_t row = 0; row < residual.count; ++row) std::ranges::copy(residual[row], tapped[row].begin());
    }
  }

  void follow(const Pass& pass, std::span<const int32_t> tokens, Rows /*residual*/) override {
    Scratch scratch = pass.scratch;
    const BlockBuffers buffers(drafter_, tokens.size(), scratch);
    multiply(pass.pool, drafter_.context_proj, taps(tokens.size()), buffers.normed);
    normalize(pass.pool, buffers.normed, drafter_.context_norm.values(), drafter_.norm_epsilon, buffers.normed);
    report(trace_, "draft.context", buffers.normed);
    contexts_.remember(pass.runs, buffers.normed);
    for (size_t layer = 0; layer < drafter_.layers.size(); ++layer) cache(pass, layer, buffers.normed, buffers);
  }

  void propose(const Pass& proposals) override {
    const size_t block_rows = drafter_.block_rows;
    std::vector<int32_t> tokens(proposals.runs.size() * block_rows, drafter_.mask_token);
    std::vector<Run> blocks(proposals.runs.begin(), proposals.runs.end());
    for (size_t i = 0; i < blocks.size(); ++i) {
      tokens[i * block_rows] = blocks[i].tokens.front();
      blocks[i].tokens = std::span(tokens).subspan(i * block_rows, block_rows);
    }
    Pass pass{blocks, proposals.pool, proposals.scratch};
    const BlockBuffers buffers(drafter_, tokens.size(), pass.scratch);
    embed(model_.embeddings, tokens, buffers.residual);
    for (size_t layer = 0; layer < drafter_.layers.size(); ++layer) run_layer(pass, layer, buffers);

    normalize(pass.pool, buffers.residual, drafter_.final_norm.values(), drafter_.norm_epsilon, buffers.normed);
    report(trace_, "draft.normed", buffers.normed);
    const Rows logits = pass.scratch.take(tokens.size(), model_.vocab());
    multiply(pass.pool, drafter_.head ? *drafter_.head : model_.head.projection, buffers.normed, logits);
    report(trace_, "draft.logits", logits);
    for_each_row(blocks, [&](const Run& run, uint32_t /*position*/, size_t row) {
      std::ranges::copy(contexts_.at(run.lane, run.position - 1), buffers.mixed[row].begin());
    });
    correct(model_, pass, {buffers.normed, logits, buffers.mixed}, trace_);
  }

  void list_state(const Prefix& prefix, Regions& regions) const override {
    contexts_.list_state(prefix, regions);
    for (size_t layer = 0; layer < drafter_.layers.size(); ++layer) {
      const KvRing own = ring(prefix.lane, layer);
      regions.add_last_rows(drafter_.window - 1, prefix.position, own.row_values(),
                            [&](uint32_t position) { return own.row(position); });
    }
  }

 private:
  Rows taps(size_t rows) const {
    return {taps_.as<float>(), rows, drafter_.context_proj.cols, drafter_.context_proj.cols};
  }

  KvRing ring(uint32_t lane, size_t layer) const {
    const Attention& attention = drafter_.layers[layer].attention;
    KvRing own{rings_.as<uint16_t>(), drafter_.ring_rows(), attention.kv_heads, attention.head_dim};
    own.data += (lane * drafter_.layers.size() + layer) * own.rows * own.row_values();
    return own;
  }

  // Norms each head of each row, and turns it by the row's position.
  void place_heads(std::span<const Run> runs, const Attention& attention, const Vector& norm, Rows heads) const {
    const std::vector<float> gain = norm.values();
    for_each_row(runs, [&](const Run& /*run*/, uint32_t position, size_t row) {
      for (size_t first = 0; first < heads.width; first += gain.size()) {
        const std::span<float> head = heads[row].subspan(first, gain.size());
        rms_norm(head, gain, drafter_.norm_epsilon, head);
      }
      rope(heads[row], attention.rope_frequencies, position);
    });
  }

  void cache(const Pass& pass, size_t index, Rows input, const BlockBuffers& buffers) const {
    const LiLiCorr::Layer& layer = drafter_.layers[index];
    multiply(pass.pool, layer.attention.k_proj, input, buffers.keys);
    multiply(pass.pool, layer.attention.v_proj, input, buffers.values);
    place_heads(pass.runs, layer.attention, layer.key_norm, buffers.keys);
    for_each_row(pass.runs, [&](const Run& run, uint32_t position, size_t row) {
      store_kv(ring(run.lane, index), position, buffers.keys[row], buffers.values[row]);
    });
  }

  void attend(const Pass& pass, size_t index, const BlockBuffers& buffers) const {
    const LiLiCorr::Layer& layer = drafter_.layers[index];
    const Attention& attention = layer.attention;
    cache(pass, index, buffers.convolved, buffers);
    multiply(pass.pool, attention.q_proj, buffers.convolved, buffers.queries);
    place_heads(pass.runs, attention, layer.query_norm, buffers.queries);
    std::vector<float> sinks = layer.sinks.values();
    sinks.resize(attention.heads, -HUGE_VALF);

    for_each_row(pass.runs, [&](const Run& run, uint32_t position, size_t row) {
      const Range seen{position + 1 - std::min(position + 1, drafter_.window), run.position + run.tokens.size()};
      pass.pool.for_each(attention.heads, (seen.end - seen.begin) * 8 * attention.head_dim, [&](size_t head) {
        const size_t column = head * attention.head_dim;
        ring_attention(ring(run.lane, index), seen, head / (attention.heads / attention.kv_heads),
                       &buffers.queries[row][column], sinks[head], &buffers.attended[row][column]);
      });
    });
    multiply(pass.pool, attention.o_proj, buffers.attended, buffers.mixed);
  }

  // `mix` takes the convolved rows to the mixed ones.
  template <typename Mix>
  void run_sublayer(ThreadPool& pool, const Vector& norm, const BlockConv& conv, const BlockBuffers& buffers,
                    const Mix& mix) const {
    const std::vector<float> base = conv.base.values();
    const auto convolve = [&](size_t side, Rows input) {
      const size_t deltas = buffers.deltas.width / 2;
      block_conv(input, drafter_.block_rows, std::span(base).subspan(side * base.size() / 2, base.size() / 2),
                 buffers.deltas.columns(side * deltas, deltas), buffers.convolved);
    };
    normalize(pool, buffers.residual, norm.values(), drafter_.norm_epsilon, buffers.normed);
    multiply(pool, conv.projection, buffers.normed, buffers.deltas);
    convolve(0, buffers.normed);
    mix();
    convolve(1, buffers.mixed);
    add(buffers.convolved, buffers.residual);
  }

  void run_layer(const Pass& pass, size_t index, const BlockBuffers& buffers) const {
    const LiLiCorr::Layer& layer = drafter_.layers[index];
    const std::string name = "draft.layer." + std::to_string(index);
    run_sublayer(pass.pool, layer.attention_norm, layer.attention_conv, buffers, [&] { attend(pass, index, buffers); });
    report(trace_, name + ".attention", buffers.residual);
    run_sublayer(pass.pool, layer.mlp_norm, layer.mlp_conv, buffers,
                 [&] { mlps_[index]->run(pass, buffers.convolved, buffers.mixed); });
    report(trace_, name + ".output", buffers.residual);
  }

  const Model& model_;
  const LiLiCorr& drafter_;
  const TraceSink& trace_;
  DeviceBuffer taps_;
  DeviceBuffer rings_;  // [lanes, layers] of them
  Trail contexts_;
  std::vector<std::unique_ptr<Mixer>> mlps_;
};

}  // namespace

DrafterBytes measure(const LiLiCorr& drafter, const Model& model) {
  Scratch logits;
  logits.take(kMaxPassRows, model.vocab());
  return {.scratch = scratch_bytes<BlockBuffers>(drafter) + std::max(measure(drafter.layers.front().mlp).scratch,
                                                                     logits.bytes() + corrector_scratch_bytes(drafter)),
          .workspace = tap_bytes(drafter),
          .lane = ring_bytes(drafter) + Trail::lane_bytes(model.hidden())};
}

std::unique_ptr<Drafter> lower(const LiLiCorr& drafter, const Setting& setting) {
  return std::make_unique<LiLiCorrDrafter>(drafter, setting);
}

}  // namespace tf::sdk::cpu
