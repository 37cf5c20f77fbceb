// A drafter changes no logit, and its drafts depend only on their own lane's tokens.
#include <set>

#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/rig.h"

namespace tf::sdk::test {
namespace {

constexpr tf_sampling kGreedy{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
tf_sampling sampled(uint64_t seed) { return {TF_SAMPLING_SIZE, 40, 1.5F, 0.9F, 0.01F, seed}; }

uint32_t deepest(const Rig& rig) { return rig.engine.model().drafter.max_depth; }

void start(Rig& rig, uint32_t lane, Stream& stream, uint32_t longest_piece = UINT32_MAX) {
  rig.engine.open_lane(lane);
  while (stream.read < stream.prompt.size())
    rig.read(lane, stream, std::min(longest_piece, rig.engine.plan().piece_rows));
}

// Through the reply's first `tokens`, in windows of up to `most_rows` that follow proposals and lose some rows.
void decode(Rig& rig, uint32_t lane, Stream& stream, size_t tokens, uint32_t most_rows) {
  while (stream.kept < tokens) {
    if (most_rows > 1) propose(rig.engine, {{lane, stream.reply[stream.kept], rig.random.between(1, deepest(rig))}});
    const uint32_t rows = rig.random.between(1, most_rows);
    const uint32_t right = std::min<size_t>(rig.random.between(1, rows), tokens - stream.kept);
    rig.keep(lane, stream, right, run_round(rig.engine, {rig.window(lane, stream, right, rows)})[0]);
  }
}

}  // namespace

TEST_P(TargetSuite, ADrafterChangesNoLogit) {
  Rig bare(GetParam(), 1);
  const Stream original = bare.new_stream(GetParam().prompt_tokens, 30);
  const Logits plain = bare.run_plainly(original);
  for (const DrafterKind drafter : kDrafterKinds) {
    Rig rig(GetParam(), 1, 1, drafter);
    Stream stream = original;
    start(rig, 0, stream);
    decode(rig, 0, stream, stream.reply.size(), 8);
    EXPECT_TRUE(same_bits(stream.logits, plain, rig.vocab())) << name_of(drafter);
  }
}

TEST_P(TargetSuite, CutsRollbacksAndEarlierProposalsChangeNoDraft) {
  for (const DrafterKind drafter : kDrafterKinds) {
    Rig rig(GetParam(), 2, 1, drafter);
    for (const uint32_t prompt_tokens : {1U, GetParam().prompt_tokens}) {
      const Stream original = rig.new_stream(prompt_tokens, 41);
      const auto drafting = [&](uint32_t lane, uint32_t longest_piece, uint32_t most_rows) {
        Stream stream = original;
        start(rig, lane, stream, longest_piece);
        decode(rig, lane, stream, 39, most_rows);
        // The widest window that can be taken back.
        rig.keep(lane, stream, 1, run_round(rig.engine, {rig.window(lane, stream, 1, most_rows)})[0]);
        auto stages = traced(rig.engine, [&] { propose(rig.engine, {{lane, stream.reply[40], deepest(rig)}}); });
        rig.engine.close_lane(lane);
        return stages;
      };
      const std::vector<Stage> plain = drafting(0, UINT32_MAX, 1);
      EXPECT_FALSE(plain.empty());
      EXPECT_TRUE(same_stages(drafting(1, 37, kMaxWindowRows), plain)) << name_of(drafter) << ", " << prompt_tokens;
    }
  }
}

TEST_P(TargetSuite, OtherLanesDepthsAndTracingChangeNoDraft) {
  for (const DrafterKind drafter : kDrafterKinds) {
    Rig rig(GetParam(), kBusyLanes, 1, drafter);
    std::vector<Ask> asks;
    std::vector<Window> windows;
    for (uint32_t lane = 0; lane < kBusyLanes; ++lane) {
      // Lane 0's drafts begin a page.
      Stream stream = rig.new_stream(lane == 0 ? kPageTokens - 3 : lane);
      start(rig, lane, stream);
      windows.push_back(rig.window(lane, stream, 1, 2));
      asks.push_back({lane, stream.reply[1], deepest(rig), lane % 2 == 0 ? kGreedy : sampled(lane)});
    }
    run_round(rig.engine, windows);
    std::vector<Tokens> alone;
    for (const Ask& ask : asks) {
      rig.engine.keep(ask.lane, 1 + ask.lane % 2);
      traced(rig.engine, [&] { alone.push_back(propose(rig.engine, {ask})[0]); });
    }
    EXPECT_GT(std::set(alone.begin(), alone.end()).size(), kBusyLanes / 2);

    for (const uint32_t count : {1U, 3U, 9U, kBusyLanes}) {
      std::vector<Ask> some(asks.rend() - count, asks.rend());
      for (Ask& ask : some) ask.depth = rig.random.between(1, deepest(rig));
      const std::vector<Tokens> drafts = propose(rig.engine, some);
      for (size_t i = 0; i < count; ++i) {
        const Tokens& all = alone[some[i].lane];
        EXPECT_EQ(drafts[i], Tokens(all.begin(), all.begin() + some[i].depth))
            << name_of(drafter) << ", lane " << some[i].lane << " of " << count;
      }
    }
  }
}

TEST_P(TargetSuite, MtpDraftsAreTheKeyedDrawsOfItsLogits) {
  Rig rig(GetParam(), 1, 1, DrafterKind::kMtp);
  Stream stream = rig.new_stream(10);
  start(rig, 0, stream);
  Tokens drafts;
  Tokens drawn;
  for (const Stage& stage : traced(rig.engine, [&] {
         drafts = propose(rig.engine, {{0, 5, deepest(rig), sampled(9)}})[0];
       })) {
    if (stage.name.ends_with(".logits")) drawn.push_back(host_sample(stage.values, sampled(9), 11 + drawn.size()));
  }
  EXPECT_EQ(drafts, drawn);
}

TEST_P(TargetSuite, NonFiniteValuesGiveValidDraftsAndStayInTheirLane) {
  const ModelShape& shape = GetParam().shape;
  for (const DrafterKind drafter : kDrafterKinds) {
    RandomWeights random(2);
    Model model = random_model(random, shape, drafter);
    std::vector<float> table = random.floats(size_t{shape.vocab} * shape.hidden);
    table[shape.hidden] = std::nanf("");
    model.embeddings = {"table", Format::kF32, shape.vocab, shape.hidden,
                        reinterpret_cast<const std::byte*>(table.data())};
    const auto device = GetParam().open_device(1);
    Engine engine(model, *GetParam().target, device->abi(), generate_config(2, 64, 128));
    const auto restart = [&](uint32_t lane, const Tokens& prompt) {
      engine.close_lane(lane);
      engine.open_lane(lane);
      read_piece(engine, lane, prompt);
      return Ask{lane, 9, model.drafter.max_depth, sampled(1)};
    };

    const std::vector<Tokens> drafts = propose(engine, {restart(0, {5, 1, 6, 7, 8, 9}), restart(1, {5, 6})});
    for (const int32_t token : drafts[0]) EXPECT_LT(static_cast<uint32_t>(token), shape.vocab) << name_of(drafter);
    EXPECT_EQ(propose(engine, {restart(0, {5, 6})})[0], drafts[1]) << name_of(drafter);
  }
}

TEST_P(TargetSuite, BadProposalsAreRefused) {
  Rig rig(GetParam(), 3, 1, DrafterKind::kOddLiLiCorr);
  const auto refused = [](Rig& by, const std::vector<Ask>& asks, std::string_view words) {
    return refuses([&] { propose(by.engine, asks); }, TF_BAD_ARGUMENT, {words});
  };
  EXPECT_TRUE(refused(rig, {}, "1 to 3 proposals"));
  EXPECT_TRUE(refused(rig, {{0, 1, 1}}, "not open"));
  rig.engine.open_lane(0);
  EXPECT_TRUE(refused(rig, {{0, 1, 1}}, "read nothing"));
  read_piece(rig.engine, 0, Tokens{1, 2});
  EXPECT_TRUE(refused(rig, {{0, -1, 1}}, "token id -1"));
  EXPECT_TRUE(refused(rig, {{0, 1, 0}}, "depth of 1 to 4"));
  EXPECT_TRUE(refused(rig, {{0, 1, 5}}, "depth of 1 to 4"));
  EXPECT_TRUE(refused(rig, {{0, 1, 1}, {0, 1, 1}}, "two proposals"));
  run_round(rig.engine, {{0, {1}}});
  EXPECT_TRUE(refused(rig, {{0, 1, 1}}, "needs a keep"));

  Rig bare(GetParam(), 1);
  EXPECT_TRUE(refused(bare, {{0, 1, 1}}, "without a drafter"));
}

}  // namespace tf::sdk::test
