// The token at position p is paired with the output at p - 1, and the pair is cached at p - 1. So following reads no
// token ahead, and a proposal starts with the pending token's pair.
#include <algorithm>

#include "sdk/ops/draw/cuda.h"
#include "sdk/ops/embed/cuda.h"
#include "sdk/ops/store_heads/cuda.h"
#include "sdk/targets/cuda/drafters.h"
#include "sdk/targets/cuda/mixers.h"

namespace tf::sdk::cuda {
namespace {

// What following and proposing both do, from the batch's tokens and the outputs before them to the cache.
struct Pairing {
  Rows previous;
  Operand normed{};  // the attention's input
  KvCache cache;
  std::vector<Launch> launches{};
};

Pairing lower_pairing(Builder& build, const Mtp& mtp, const Attention& attention) {
  const uint32_t hidden = build.model.hidden();
  Pairing pairing{.previous = build.rows(hidden), .cache = build.kv_cache(attention, 1)};
  const Rows embedded = build.rows(hidden);
  const Operand pairs = build.operand(2 * hidden);
  const auto norm_into_pairs = [&](const Rows& input, const Vector& gain, uint32_t first_column) {
    build.add("pair", Rowwise{.input = input,
                              .gain = build.floats(gain),
                              .epsilon = build.norm_epsilon,
                              .operand = pairs,
                              .first_column = first_column});
  };
  build.add("embed", Embed{build.embeddings, embedded});
  norm_into_pairs(embedded, mtp.embedding_norm, 0);
  norm_into_pairs(pairing.previous, mtp.hidden_norm, hidden);
  build.residual = build.project("eh_proj", mtp.projection, pairs);
  pairing.normed = build.normed(mtp.attention.norm);
  build.add("store", StoreHeads{.keys = build.project("k_proj", attention.k_proj, pairing.normed),
                                .values = build.project("v_proj", attention.v_proj, pairing.normed),
                                .head_dim = attention.head_dim,
                                .pages = pairing.cache});
  pairing.launches = build.finish().launches;
  return pairing;
}

void lower_following(Builder& build, const Pairing& pairing, const Trail& trail) {
  const Rows outputs = build.rows(build.model.hidden());
  build.add("norm", Rowwise{.input = build.program.residual,
                            .gain = build.floats(build.model.head.norm),
                            .epsilon = build.norm_epsilon,
                            .output = outputs});
  build.add("recall", Recall{trail, outputs, pairing.previous});
  build.add("remember", Remember{outputs, trail});
  std::ranges::copy(pairing.launches, std::back_inserter(build.block.launches));
  build.trace("context", build.residual);
  build.program.follow = build.finish();
}

// One row for each lane. Its draw becomes the batch's token, ready for the next step.
void lower_step(Builder& build, const Mtp& mtp, const Attention& attention, const Pairing& pairing,
                const Trail& trail) {
  Program& program = build.program;
  build.max_rows = kMaxLanes;
  build.stage_prefix.clear();
  build.add("recall", Recall{trail, {}, pairing.previous});
  std::ranges::copy(pairing.launches, std::back_inserter(build.block.launches));
  build.trace("input", build.residual);

  const Rows queries = build.project("q_proj", attention.q_proj, pairing.normed);
  build.view = {program.second_batch};
  const Operand attended = attend(build, queries, pairing.cache);
  build.view = {};
  build.add_to_residual("o_proj", attention.o_proj, attended);
  build.trace("attention", build.residual);
  lower_block(build, mtp.feed_forward);

  const Rowwise normed = norm_both_ways(build, build.residual, mtp.final_norm);
  build.add("remember", Remember{normed.output, trail});
  build.multiply("lm_head", storing(build.head, normed.operand, program.logits));
  build.trace("logits", program.logits);
  build.add("draw", Draw{program.logits, program.draw.groups, tokens_of(program.batch), 0});
  program.propose = build.finish();
}

}  // namespace

void lower_mtp(Builder& build, const Mtp& mtp) {
  const auto& attention = std::get<Attention>(mtp.attention.mixer);
  need_attention_kernel(attention);
  need_kernel(attention.rope_frequencies.empty(), "an MTP head with a RoPE of width",
              2 * attention.rope_frequencies.size(), "no RoPE");
  build.chosen("MTP", "map_rows, remember_rows, recall_rows, store_heads");
  const Trail trail = make_trail(build);  // the model's normed outputs, and past a lane's position the head's own
  const Pairing pairing = lower_pairing(build, mtp, attention);
  lower_following(build, pairing, trail);
  lower_step(build, mtp, attention, pairing, trail);
}

}  // namespace tf::sdk::cuda
