// A model's open parts, its limits and its tuning, and what it is refused for.
#include "sdk/lowering/fuse.h"
#include "sdk/ops/rms_norm.h"
#include "sdk/ops/rowwise.h"
#include "tests/sdk/support/driver.h"
#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/random_model.h"
#include "tests/sdk/support/test_device.h"

namespace tf::sdk::test {
namespace {

class ModelTest : public testing::Test {
 protected:
  Logits logits_of(const Model& model, const Tokens& window = {4, 5}) {
    Engine engine(model, Target::cpu(), device_.abi(), generate_config(1, 64, 64));
    engine.open_lane(0);
    read_piece(engine, 0, Tokens{1, 2, 3});
    return run_round(engine, {{0, window}})[0];
  }

  // Changes a copy of the mixer of block `index`.
  template <typename Kind, typename Change>
  testing::AssertionResult refused(size_t index, const Change& change, std::string_view words) const {
    Model model = model_;
    change(*model.blocks[index].mixer.as<Kind>());
    return refuses([&] { make_plan(model, Target::cpu()); }, TF_UNSUPPORTED, {words});
  }

  RandomWeights random_{6};
  Model model_ = random_model(random_, awkward_shape());  // Mamba, attention, a gated MLP, a MoE, Mamba
  TestDevice device_;
};

struct Doubled {
  void lower(Builder& build, const Rows& x) const { build.add("double", Rowwise{.input = x, .scale = 2, .output = x}); }
};

TEST_F(ModelTest, AHeadMayFinishItsLogits) {
  Logits doubled = logits_of(model_);
  for (float& logit : doubled) logit *= 2;
  model_.head.finish = Doubled();
  EXPECT_EQ(logits_of(model_), doubled);
}

TEST_F(ModelTest, AnEmbeddingMayBeFinishedAndANormLeftOut) {
  model_.blocks.clear();
  model_.head.norm = {};
  Logits doubled = logits_of(model_);
  for (float& logit : doubled) logit *= 2;
  model_.finish_embedding = Doubled();
  EXPECT_EQ(logits_of(model_), doubled);
}

// x += scale * mixer(norm(x)).
struct ScaledResidual {
  float scale;

  void lower(Builder& build, const Norm& norm, const Mixer& mixer, const Rows& x) const {
    const Rows mixed = build.rows(x.width);
    build.add("zero", Rowwise{.output = mixed});
    mixer.lower(build, norm.lower(build, x), mixed);
    build.add("add", Rowwise{.input = mixed, .scale = scale, .accumulate = true, .output = x});
  }
};

TEST_F(ModelTest, ABlockMayHaveItsOwnWayIntoTheResidual) {
  const Logits plain = logits_of(model_);
  model_.blocks[2].residual = ScaledResidual{1};
  EXPECT_EQ(logits_of(model_), plain);
  model_.blocks[2].residual = ScaledResidual{0};
  const Logits muted = logits_of(model_);
  model_.blocks.erase(model_.blocks.begin() + 2);
  EXPECT_EQ(muted, logits_of(model_));
}

TEST_F(ModelTest, RefusesByNameWhatItWouldNotCompute) {
  const Matrix wide = random_.matrix(Format::kF32, 44, 37);
  EXPECT_TRUE(refused<Moe>(
      3, [](Moe& moe) { moe.experts[1].gate = moe.experts[1].up; }, "gate"));
  EXPECT_TRUE(refused<Moe>(
      3, [](Moe& moe) { moe.experts[1].activation = Activation::kSilu; }, "activation"));
  EXPECT_TRUE(refused<Moe>(
      3, [&](Moe& moe) { moe.experts[1].up = wide; }, "shape or format"));
  EXPECT_TRUE(refused<Moe>(
      3, [&](Moe& moe) { moe.latent_in = wide; }, "latent_out"));
  EXPECT_TRUE(refused<Moe>(
      3, [&](Moe& moe) { moe.shared_gate = wide; }, "shared_gate"));
  EXPECT_TRUE(refused<Moe>(
      3, [](Moe& moe) { moe.experts.pop_back(); }, "routes to 5 experts, but there are 4"));
  EXPECT_TRUE(refused<Mlp>(
      2, [&](Mlp& mlp) { mlp.gate = wide; }, "not as wide"));
  EXPECT_TRUE(refused<Attention>(
      1, [](Attention& it) { it.output_gate = true; }, "66 rows, but the heads take 132"));
  EXPECT_TRUE(refused<Attention>(
      1, [](Attention& it) { it.rope_frequencies.push_back(1); }, "12 RoPE frequencies"));
  EXPECT_TRUE(refused<Attention>(
      1, [&](Attention& it) { it.k_norm = random_gain(random_, 3); }, "block.1.k_norm"));
  EXPECT_TRUE(refused<Mamba>(
      0, [](Mamba& mamba) { mamba.skip = {}; }, "skip"));
}

struct WithoutKernels {
  static constexpr const char* kName = "unwritten";
  void lower(Builder& build, const Operand& /*input*/, const Rows& /*output*/) const { build.add("step", *this); }
};

TEST_F(ModelTest, NamesAnOpThatHasNoKernel) {
  model_.blocks[0].mixer = WithoutKernels();
  EXPECT_TRUE(refuses([&] { make_plan(model_, Target::cpu()); }, TF_UNSUPPORTED, {"unwritten", "no CPU kernel"}));
}

struct Stateful {
  std::string name;
  void lower(Builder& build, const Operand& /*input*/, const Rows& /*output*/) const {
    build.paged<float>(name, {3, 5});
  }
};

TEST_F(ModelTest, StateIsPlannedAndBuildsThatDifferInItExchangeNone) {
  const Plan plain = make_plan(model_, Target::cpu());
  model_.blocks.push_back({{}, Stateful{"mine"}});
  const Plan first = make_plan(model_, Target::cpu());
  model_.blocks.back().mixer = Stateful{"mine, changed"};
  const Plan second = make_plan(model_, Target::cpu());
  EXPECT_EQ(first.token_bytes, plain.token_bytes + 8 * sizeof(float));
  EXPECT_NE(first.snapshot_format, second.snapshot_format);
  EXPECT_NE(first.lane_layout, second.lane_layout);
  EXPECT_EQ(first.weights_layout, plain.weights_layout);
}

struct NeverReplays {
  void lower(Builder& build, const Operand& /*input*/, const Rows& /*output*/) const {
    build.recurrent_state("mine", 3);
  }
};

TEST_F(ModelTest, RefusesRecurrentStateThatNoStepReplays) {
  model_.blocks[1].mixer = NeverReplays();
  EXPECT_TRUE(refuses([&] { make_plan(model_, Target::cpu()); }, TF_UNSUPPORTED, {"block.1.", "replays"}));
}

struct NeverProposes {
  static constexpr const char* kName = "idle";
  uint32_t max_depth() const { return 1; }
  void lower(Builder& /*build*/, const Model& /*model*/) const {}
};

TEST_F(ModelTest, RefusesADrafterWithoutAProposal) {
  model_.drafter = NeverProposes();
  EXPECT_TRUE(refuses([&] { make_plan(model_, Target::cpu()); }, TF_UNSUPPORTED, {"proposal"}));
}

TEST_F(ModelTest, LimitsBoundCallsAndMemoryButChangeNoBit) {
  const Plan usual = make_plan(model_, Target::cpu());
  const Logits plain = logits_of(model_);
  model_.limits = {.lanes = 2, .round_rows = 4, .window_rows = 2, .prefill_rows = 3};
  const Plan small = make_plan(model_, Target::cpu());
  EXPECT_LT(small.lane_bytes, usual.lane_bytes);
  EXPECT_LT(small.workspace.bytes, usual.workspace.bytes);
  EXPECT_EQ(small.snapshot_format, usual.snapshot_format);
  EXPECT_NE(small.lane_layout, usual.lane_layout);
  EXPECT_EQ(logits_of(model_), plain);
  EXPECT_TRUE(refuses([&] { logits_of(model_, {4, 5, 6}); }, TF_BAD_ARGUMENT, {"1 to 2 rows"}));
  model_.limits.round_rows = 3;
  Engine engine(model_, Target::cpu(), device_.abi(), generate_config(2, 64, 128));
  for (const uint32_t lane : {0, 1}) engine.open_lane(lane);
  EXPECT_TRUE(refuses([&] { run_round(engine, {{0, {1, 2}}, {1, {1, 2}}}); }, TF_BAD_ARGUMENT, {"3 rows, not 4"}));
  model_.limits.lanes = kMaxLanes + 1;
  EXPECT_TRUE(refuses([&] { make_plan(model_, Target::cpu()); }, TF_UNSUPPORTED, {"limit lanes", "not 257"}));
}

struct NormedLinear {
  static constexpr const char* kName = "normed_linear";
  RmsNorm norm;
  Linear linear;
  int* calls;
};

void run(const cpu::Queue& queue, const Pass& pass, const NormedLinear& op) {
  ++*op.calls;
  cpu::run(queue, pass, op.norm);
  cpu::run(queue, pass, op.linear);
}

TEST_F(ModelTest, FusedOpsServeOnlyTheirPasses) {
  const Logits plain = logits_of(model_, {4});
  int calls = 0;
  model_.tune = [&](Builder& build) {
    fuse<RmsNorm, Linear>(build, build.program.blocks, kLoneRows, [&](const RmsNorm& norm, const Linear& linear) {
      return std::optional(NormedLinear{norm, linear, &calls});
    });
  };
  logits_of(model_);
  EXPECT_EQ(calls, 0);
  EXPECT_EQ(logits_of(model_, {4}), plain);
  EXPECT_EQ(calls, 5);
}

// Counts the rounds that it is in.
struct Counted {
  static constexpr const char* kName = "counted";
  int* runs;
};

void run(const cpu::Queue& /*queue*/, const Pass& /*pass*/, const Counted& op) { ++*op.runs; }

TEST_F(ModelTest, AnOwnRoundServesUpToItsRows) {
  const Logits two = logits_of(model_);
  const Logits three = logits_of(model_, {4, 5, 6});
  int runs = 0;
  model_.tune = [&](Builder& build) {
    Steps& steps = build.program.own_rounds[2] = build.program.round();
    steps.push_back(build.make("count", Counted{&runs}));
  };
  EXPECT_EQ(logits_of(model_, {4, 5, 6}), three);
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(logits_of(model_), two);
  EXPECT_EQ(runs, 2);  // once to be compared, and once to serve
}

TEST_F(ModelTest, AnOwnRoundWithOtherLogitsDoesNotServeAndTheLogSaysSo) {
  const Logits right = logits_of(model_);
  model_.tune = [](Builder& build) {
    Steps& steps = build.program.own_rounds[2] = build.program.round();
    steps.push_back(build.collect([&] { Doubled().lower(build, build.program.logits); }).front());
  };
  testing::internal::CaptureStderr();
  EXPECT_EQ(logits_of(model_), right);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("up to 2 rows gives other logits"), std::string::npos);
}

}  // namespace
}  // namespace tf::sdk::test
