// The token at position p is paired with the output at p - 1, and the pair is cached at p - 1. So following reads no
// token ahead, and a proposal starts with the pending token's pair.
#include <algorithm>
#include <string>
#include <vector>

#include "sdk/model/footprint.h"
#include "sdk/ops/draw/cpu.h"
#include "sdk/ops/embed/cpu.h"
#include "sdk/targets/cpu/attention.h"
#include "sdk/targets/cpu/drafter.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

struct MtpBuffers {
  Rows pairs;  // [rows, 2 * hidden]: an embedding, and the output before it
  Rows residual;
  Rows normed;
  Rows mixed;
  Rows logits;  // [lanes, vocab]

  MtpBuffers(const Model& model, size_t rows, Scratch& scratch)
      : pairs(scratch.take(rows, size_t{2} * model.hidden())),
        residual(scratch.take(rows, model.hidden())),
        normed(scratch.take(rows, model.hidden())),
        mixed(scratch.take(rows, model.hidden())),
        logits(scratch.take(std::min<size_t>(rows, kMaxLanes), model.vocab())) {}

  Rows embedded() const { return pairs.columns(0, residual.width); }
  Rows previous() const { return pairs.columns(residual.width, residual.width); }
};

// A run as the head's cache counts it. The token at position 0 has no pair.
Run cached(Run run) {
  if (run.position == 0) {
    run.tokens = run.tokens.subspan(1);
  } else {
    --run.position;
  }
  return run;
}

class MtpDrafter final : public Drafter {
 public:
  MtpDrafter(const Mtp& mtp, const Setting& setting)
      : model_(setting.model),
        mtp_(mtp),
        trace_(setting.trace),
        model_gain_(model_.head.norm.values()),
        embedding_gain_(mtp.embedding_norm.values()),
        hidden_gain_(mtp.hidden_norm.values()),
        attention_gain_(mtp.attention.norm.values()),
        feed_forward_gain_(mtp.feed_forward.norm.values()),
        final_gain_(mtp.final_norm.values()),
        outputs_(setting, model_.hidden()),
        attention_(std::get<Attention>(mtp.attention.mixer), setting),
        feed_forward_(std::visit([&](const auto& mixer) { return lower(mixer, setting); }, mtp.feed_forward.mixer)) {}

  void follow(const Pass& pass, std::span<const int32_t> tokens, Rows residual) override {
    Scratch scratch = pass.scratch;
    const MtpBuffers buffers(model_, tokens.size(), scratch);
    normalize(pass.pool, residual, model_gain_, model_.norm_epsilon, buffers.normed);
    for_each_row(pass.runs, [&](const Run& run, uint32_t position, size_t row) {
      const std::span<float> previous = buffers.previous()[row];
      if (position == 0) {
        std::ranges::fill(previous, 0.0F);
      } else {
        std::ranges::copy(position > run.position ? buffers.normed[row - 1] : outputs_.at(run.lane, position - 1),
                          previous.begin());
      }
    });
    outputs_.remember(pass.runs, buffers.normed);
    pair(pass.pool, tokens, buffers);
    report(trace_, "draft.context", buffers.residual);

    size_t end = 0;
    for (const Run& run : pass.runs) {
      const Run pairs = cached(run);
      const size_t rows = pairs.tokens.size();
      end += run.tokens.size();
      if (rows > 0) attention_.remember({{&pairs, 1}, pass.pool, scratch}, buffers.normed.slice(end - rows, rows));
    }
  }

  void propose(const Pass& proposals) override {
    std::vector<Run> runs(proposals.runs.begin(), proposals.runs.end());
    for (uint32_t depth = 0; !runs.empty();) {
      step({runs, proposals.pool, proposals.scratch}, depth);
      for (Run& run : runs) {
        ++run.position;
        run.tokens = {&run.proposal->drafts[depth], 1};
      }
      ++depth;
      std::erase_if(runs, [&](const Run& run) { return run.proposal->depth == depth; });
    }
  }

  void list_state(const Prefix& prefix, Regions& regions) const override {
    outputs_.list_state(prefix, regions);
    attention_.list_state({prefix.lane, prefix.position - 1, prefix.pages}, regions);
  }

 private:
  // From the previous outputs, leaves the residual stream and the attention's input.
  void pair(ThreadPool& pool, std::span<const int32_t> tokens, const MtpBuffers& buffers) const {
    embed(model_.embeddings, tokens, buffers.embedded());
    normalize(pool, buffers.embedded(), embedding_gain_, model_.norm_epsilon, buffers.embedded());
    normalize(pool, buffers.previous(), hidden_gain_, model_.norm_epsilon, buffers.previous());
    multiply(pool, mtp_.projection, buffers.pairs, buffers.residual);
    normalize(pool, buffers.residual, attention_gain_, model_.norm_epsilon, buffers.normed);
  }

  // Each run is one token, after which it gets draft number `depth`.
  void step(const Pass& pass, uint32_t depth) {
    const std::string name = "draft.step." + std::to_string(depth);
    Scratch scratch = pass.scratch;
    const MtpBuffers buffers(model_, pass.runs.size(), scratch);
    std::vector<int32_t> tokens;
    std::vector<Run> pairs;
    for (const Run& run : pass.runs) {
      std::ranges::copy(outputs_.at(run.lane, run.position - 1), buffers.previous()[tokens.size()].begin());
      tokens.push_back(run.tokens.front());
      pairs.push_back(cached(run));
    }
    pair(pass.pool, tokens, buffers);
    report(trace_, name + ".input", buffers.residual);

    const Pass mixing{pairs, pass.pool, scratch};
    attention_.run(mixing, buffers.normed, buffers.mixed);
    add(buffers.mixed, buffers.residual);
    report(trace_, name + ".attention", buffers.residual);
    normalize(pass.pool, buffers.residual, feed_forward_gain_, model_.norm_epsilon, buffers.normed);
    feed_forward_->run(mixing, buffers.normed, buffers.mixed);
    add(buffers.mixed, buffers.residual);
    report_block(trace_, name, *feed_forward_, buffers.residual);

    normalize(pass.pool, buffers.residual, final_gain_, model_.norm_epsilon, buffers.normed);
    outputs_.remember(pass.runs, buffers.normed);
    multiply(pass.pool, model_.head.projection, buffers.normed, buffers.logits);
    report(trace_, name + ".logits", buffers.logits);
    for_each_row(pass.runs, [&](const Run& run, uint32_t position, size_t row) {
      run.proposal->drafts[depth] = std::max(draw(buffers.logits[row], *run.proposal->sampling, position + 1), 0);
    });
  }

  const Model& model_;
  const Mtp& mtp_;
  const TraceSink& trace_;
  std::vector<float> model_gain_;
  std::vector<float> embedding_gain_;
  std::vector<float> hidden_gain_;
  std::vector<float> attention_gain_;
  std::vector<float> feed_forward_gain_;
  std::vector<float> final_gain_;
  Trail outputs_;  // the model's, normed, and past the lane's position the head's own
  AttentionMixer attention_;
  std::unique_ptr<Mixer> feed_forward_;
};

}  // namespace

DrafterBytes measure(const Mtp& mtp, const Model& model) {
  const auto& attention = std::get<Attention>(mtp.attention.mixer);
  const MixerBytes feed_forward = std::visit([](const auto& mixer) { return measure(mixer); }, mtp.feed_forward.mixer);
  return {.scratch = scratch_bytes<MtpBuffers>(model) + std::max(measure(attention).scratch, feed_forward.scratch),
          .lane = Trail::lane_bytes(model.hidden()),
          .token = token_bytes(attention)};
}

std::unique_ptr<Drafter> lower(const Mtp& mtp, const Setting& setting) {
  return std::make_unique<MtpDrafter>(mtp, setting);
}

}  // namespace tf::sdk::cpu
