// The token at position p is paired with the output at p - 1, and the pair is cached at p. So following reads no token
// ahead, and a proposal starts with the pending token's pair. The token at position 0 has no pair, and is never seen.
#include "sdk/drafters/mtp/mtp.h"

#include "sdk/drafters/norm.h"
#include "sdk/ops/embed.h"
#include "sdk/ops/ring.h"
#include "sdk/ops/sample/sample.h"

namespace tf::sdk {
namespace {

class MtpLowering {
 public:
  MtpLowering(Builder& build, const Mtp& mtp, const Attention& attention, const Model& model)
      : build_(build),
        mtp_(mtp),
        attention_(attention),
        model_(model),
        outputs_(build.ring<float>("mtp outputs", model.hidden(), 1)),
        cache_(build.kv_cache(attention.kv_heads, attention.head_dim)) {}

  void follow(const Vector& head_gain) {
    const Rows outputs = norm_both_ways(build_, build_.program.residual, head_gain).output;
    const Rows x = pair(outputs);
    build_.add("store_ring", StoreRing{outputs, outputs_});
    build_.trace("context", x);
    append(x, false);
  }

  // One row for each lane. Its sample becomes the batch's token, ready for the next pass.
  void propose() {
    const Rows x = pair({});
    build_.trace("input", x);
    attention_.lower_attending(build_, append(x, true), x, 1);
    build_.trace("attention", x);
    mtp_.feed_forward.lower(build_, x);

    const Rowwise normed = norm_both_ways(build_, x, mtp_.final_norm);
    build_.add("store_ring", StoreRing{normed.output, outputs_});
    const Rows logits = build_.project("lm_head", model_.head.projection, normed.operand);
    if (model_.head.finish) model_.head.finish.lower(build_, logits);
    build_.trace("logits", logits);
    int32_t* tokens = tokens_of(build_.program.batch);
    build_.add("sample", Sample{.logits = logits, .tokens = tokens, .non_finite = 0});
    build_.program.proposal.drafts = tokens;
  }

 private:
  // The head's residual stream, from the batch's tokens and the outputs before them. `own` has the pass's outputs.
  Rows pair(const Rows& own) {
    const uint32_t hidden = model_.hidden();
    const Rows embedded = build_.rows(hidden);
    const Rows previous = build_.rows(hidden);
    const Operand pairs = build_.operand(2 * hidden);
    const auto norm_into_pairs = [&](const char* name, const Rows& input, const Vector& gain, uint32_t first_column) {
      build_.add(name, Rowwise{.input = input,
                               .gain = build_.floats(name, gain, hidden),
                               .epsilon = build_.norm_epsilon,
                               .operand = pairs,
                               .first_column = first_column});
    };
    build_.add("previous_rows", PreviousRows{outputs_, own, previous});
    build_.add("embed", Embed{.table = build_.pack_stack({model_.embeddings}), .output = embedded});
    if (model_.finish_embedding) model_.finish_embedding.lower(build_, embedded);
    norm_into_pairs("embedding_norm", embedded, mtp_.embedding_norm, 0);
    norm_into_pairs("hidden_norm", previous, mtp_.hidden_norm, hidden);
    return build_.project("eh_proj", mtp_.projection, pairs);
  }

  AppendKv append(const Rows& x, bool with_queries) {
    AppendKv op = attention_.lower_projections(build_, mtp_.attention.norm.lower(build_, x), with_queries);
    op.cache = cache_;
    build_.add("append_kv", op);
    return op;
  }

  Builder& build_;
  const Mtp& mtp_;
  const Attention& attention_;
  const Model& model_;
  Ring<float> outputs_;  // the model's, normed, and past a lane's position the head's own
  KvCache cache_;
};

}  // namespace

void Mtp::lower(Builder& build, const Model& model) const {
  const auto* mixer = attention.mixer.as<Attention>();
  const auto* head_norm = model.head.norm.as<RmsNormLayer>();
  require(mixer != nullptr && !attention.residual, "an MTP head's first block must be a plain Attention");
  require(head_norm != nullptr, "an MTP head needs a model whose last norm is an RMS norm");
  MtpLowering lowering(build, *this, *mixer, model);
  const size_t states = build.program.state.size();
  lowering.follow(head_norm->gain);

  build.scratch.rewind(0);
  build.max_rows = build.limits.lanes;
  build.stage_prefix.clear();
  build.program.proposal.steps = build.collect([&] { lowering.propose(); });
  require(build.program.state.size() == states, "an MTP head's feed_forward block cannot have state");
}

}  // namespace tf::sdk
