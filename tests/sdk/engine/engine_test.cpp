#include "sdk/engine/engine.h"

#include <map>
#include <stdexcept>

#include "tests/sdk/support/driver.h"
#include "tests/sdk/support/errors.h"
#include "tests/sdk/support/random_model.h"
#include "tests/sdk/support/test_device.h"

namespace tf::sdk::test {
namespace {

class EngineTest : public testing::Test {
 protected:
  template <typename Call>
  static testing::AssertionResult refused(const Call& call, std::string_view words) {
    return refuses(call, TF_BAD_ARGUMENT, {words});
  }
  testing::AssertionResult piece_refused(uint32_t lane, const Tokens& tokens, std::string_view words) {
    return refused([&] { read_piece(engine_, lane, tokens); }, words);
  }
  testing::AssertionResult round_refused(const std::vector<Window>& windows, std::string_view words) {
    return refused([&] { run_round(engine_, windows); }, words);
  }

  RandomWeights random_{5};
  Model model_ = random_model(random_, awkward_shape());
  TestDevice device_;
  Engine engine_{model_, Target::cpu(), device_.abi(), generate_config(5, 100, 6 * kPageTokens)};
};

TEST_F(EngineTest, RefusesAConfigOutsideItsLimits) {
  for (const auto& [config, words] :
       std::vector<std::pair<tf_generate_config, std::string>>{{generate_config(0, 64, 64), "lanes"},
                                                               {generate_config(257, 64, 64), "lanes"},
                                                               {generate_config(1, 64, 64, 100), "a pass's rows"},
                                                               {generate_config(1, 0, 64), "context"},
                                                               {generate_config(1, 4097, 8192), "context"},
                                                               {generate_config(1, 65, 64), "pool"},
                                                               {generate_config(1, 64, 100), "pool"},
                                                               {generate_config(1, 64, 1ULL << 62), "pool"}}) {
    const tf_generate_config& bad = config;
    EXPECT_TRUE(refused([&] { const Engine engine(model_, Target::cpu(), device_.abi(), bad); }, words));
  }
}

TEST_F(EngineTest, GivesEverythingBackWhenMemoryRunsOutMidway) {
  TestDevice small;
  small.set_budget(engine_.plan().workspace.bytes + engine_.plan().lane_bytes - 1);
  EXPECT_TRUE(refuses([&] { const Engine engine(model_, Target::cpu(), small.abi(), generate_config(1, 64, 64)); },
                      TF_OUT_OF_MEMORY, {"budget"}));
  EXPECT_EQ(small.bytes_held(), 0U);
}

TEST_F(EngineTest, RefusesCallsOutOfOrder) {
  EXPECT_TRUE(refused([&] { engine_.open_lane(5); }, "lane 5 is out of range"));
  EXPECT_TRUE(piece_refused(0, {1}, "lane 0 is not open"));
  EXPECT_TRUE(round_refused({{0, {1}}}, "lane 0 is not open"));
  EXPECT_TRUE(refused([&] { engine_.collect(); }, "no round"));
  engine_.open_lane(0);
  EXPECT_TRUE(refused([&] { engine_.open_lane(0); }, "already open"));
  EXPECT_TRUE(refused([&] { engine_.keep(0, 1); }, "no window"));

  const Tokens tokens = {1, 2};
  const tf_window window{TF_WINDOW_SIZE, 0, 2, tokens.data(), nullptr, nullptr, nullptr, nullptr, nullptr};
  const std::vector<const tf_window*> round = {&window};
  engine_.submit(round);
  EXPECT_TRUE(refused([&] { engine_.submit(round); }, "only collect"));
  EXPECT_TRUE(refused([&] { engine_.keep(0, 1); }, "only collect"));
  EXPECT_TRUE(refused([&] { engine_.open_lane(1); }, "only collect"));
  engine_.collect();

  EXPECT_TRUE(round_refused({{0, {1}}}, "needs a keep"));
  EXPECT_TRUE(refused([&] { engine_.keep(0, 0); }, "1 to 2 rows"));
  EXPECT_TRUE(refused([&] { engine_.keep(0, 3); }, "1 to 2 rows"));
  engine_.keep(0, 2);
  EXPECT_TRUE(refused([&] { engine_.keep(0, 1); }, "no window"));
  EXPECT_TRUE(piece_refused(0, {1}, "no more pieces"));
}

TEST_F(EngineTest, RefusedCallsChangeNothing) {
  for (uint32_t lane = 0; lane < 5; ++lane) engine_.open_lane(lane);
  const Tokens prompt = random_.tokens(90, 101);
  read_piece(engine_, 0, prompt);
  read_piece(engine_, 1, prompt);
  const Logits expected = run_round(engine_, {{1, {7}}})[0];
  engine_.close_lane(1);
  engine_.open_lane(1);

  EXPECT_TRUE(piece_refused(0, {}, "1 to 128 rows, not 0"));
  EXPECT_TRUE(piece_refused(1, Tokens(129), "1 to 128 rows, not 129"));
  EXPECT_TRUE(piece_refused(0, {1, 101}, "token id 101 is out of range"));
  EXPECT_TRUE(piece_refused(0, Tokens(11), "101 tokens, past the context of 100"));
  EXPECT_TRUE(round_refused({}, "1 to 5 windows"));
  EXPECT_TRUE(round_refused({{0, {1}}, {1, {-1}}}, "token id -1"));
  EXPECT_TRUE(round_refused({{0, {1}}, {0, {1}}}, "two windows"));
  EXPECT_TRUE(round_refused({{0, {1}}, {9, {1}}}, "lane 9"));
  EXPECT_TRUE(round_refused({{0, {1}}, {1, Tokens(33)}}, "1 to 32 rows"));
  EXPECT_TRUE(round_refused({{1, {1}}, {0, Tokens(11)}}, "past the context"));
  const Tokens many(70);
  EXPECT_TRUE(refused([&] { run_round(engine_, {{1, {1}}}, {piece_of(1, many)}); }, "a piece and a window"));
  EXPECT_TRUE(refused([&] { run_round(engine_, {}, {piece_of(1, many), piece_of(2, many)}); }, "128 rows, not 140"));

  EXPECT_EQ(run_round(engine_, {{0, {7}}})[0], expected);
}

TEST_F(EngineTest, LanesHoldPagesForForgottenRowsUntilTheyClose) {
  for (uint32_t lane = 0; lane < 5; ++lane) engine_.open_lane(lane);
  read_piece(engine_, 0, Tokens(60));
  run_round(engine_, {{0, Tokens(5)}});
  engine_.keep(0, 1);
  read_piece(engine_, 1, Tokens(65));
  read_piece(engine_, 2, Tokens(64));
  EXPECT_TRUE(round_refused({{2, {1}}, {3, {1}}}, "1 of its 6 pages free, but 2 are needed"));
  EXPECT_TRUE(piece_refused(3, Tokens(65), "1 of its 6 pages free"));
  engine_.close_lane(0);
  engine_.close_lane(0);
  run_round(engine_, {{2, {1}}, {3, {1}}});
  EXPECT_TRUE(piece_refused(4, Tokens(65), "1 of its 6 pages free"));
}

TEST_F(EngineTest, CountsTheBytesThatRoundsMove) {
  ModelShape shape;
  shape.blocks = "M*E";
  shape.top_k = shape.experts;  // so that the distinct experts are known
  Engine engine(random_model(random_, shape), Target::cpu(), device_.abi(), generate_config(2, 64, 128));
  engine.open_lane(0);
  engine.open_lane(1);
  read_piece(engine, 0, Tokens(10));
  run_round(engine, {{0, {1, 2}}, {1, {3}}});

  const double norms = 4 * 256 * 4;
  const double mamba = (1028 + 256) * 256 * 9 / 16.0 + 2 * 4 + 4 * (768 * 5 + 3 * 4 + 256);
  const double q8 = (2 * 512 + 2 * 256 + 2 * 256 + 320) * 256 * 34 / 32.0;  // attention, the latent, the head
  const double router = 12 * (256 * 2 + 4);
  const double experts = (12 + 1) * 2 * 256 * 66;
  const double state = 2 * 2 * 256 * 128 * 4;
  const double kv = (12 + 1) * 2 * 256 * 2;
  const Counters counters = engine.counters();
  const std::map<std::string, double> expected = {{"rounds", 1},
                                                  {"round.rows", 3},
                                                  {"round.bytes", norms + mamba + q8 + router + experts + state + kv},
                                                  {"experts.layer_rounds", 1},
                                                  {"experts.distinct", 12},
                                                  {"experts.expected", 12}};
  EXPECT_EQ(counters, expected);
}

TEST_F(EngineTest, ExpectsTheExpertsOfUniformRouting) {
  engine_.open_lane(0);
  run_round(engine_, {{0, {1, 2, 3}}});
  engine_.keep(0, 1);
  run_round(engine_, {{0, {4}}});
  const Counters counters = engine_.counters();
  EXPECT_DOUBLE_EQ(counters.at("experts.expected"), 5 * (1 - 0.6 * 0.6 * 0.6) + 2);
}

TEST_F(EngineTest, ChecksSamplingForATargetThatSamples) {
  Target sampling = Target::cpu();
  sampling.samples = true;
  Engine engine(model_, sampling, device_.abi(), generate_config(1, 64, 64));
  engine.open_lane(0);
  int32_t token = 1;
  const auto submit = [&](const tf_sampling* sampling, int32_t* drawn) {
    const tf_window window{TF_WINDOW_SIZE, 0, 1, &token, sampling, drawn, nullptr, nullptr, nullptr};
    engine.submit(std::vector{&window});
  };
  const auto sample = [&](tf_sampling sampling) { submit(&sampling, &token); };
  EXPECT_TRUE(refused([&] { submit(nullptr, &token); }, "sampling is null"));
  EXPECT_TRUE(refused([&] { submit(nullptr, nullptr); }, "drawn"));
  EXPECT_TRUE(refused([&] { sample({4, 0, 1, 1, 0, 0}); }, "size 4"));
  EXPECT_TRUE(refused([&] { sample({TF_SAMPLING_SIZE, 0, -1, 1, 0, 0}); }, "temperature"));
  EXPECT_TRUE(refused([&] { sample({TF_SAMPLING_SIZE, 0, 1, 2, 0, 0}); }, "top_p"));
  EXPECT_TRUE(refused([&] { sample({TF_SAMPLING_SIZE, 0, 1, 1, -1, 0}); }, "min_p"));
}

struct Broken {
  static constexpr const char* kName = "broken";
  void lower(Builder& build, const Operand& /*input*/, const Rows& /*output*/) const { build.add("broken", *this); }
};

void run(const cpu::Queue& /*queue*/, const Broken& /*op*/) { throw std::runtime_error("the card is gone"); }

TEST_F(EngineTest, AKernelsFailureLosesTheInstance) {
  model_.blocks.back().mixer = Broken();
  Engine engine(model_, Target::cpu(), device_.abi(), generate_config(2, 64, 64));
  engine.open_lane(0);
  EXPECT_TRUE(refuses([&] { read_piece(engine, 0, Tokens(3)); }, TF_DEVICE_FAULT, {"the card is gone"}));
  EXPECT_TRUE(refuses([&] { engine.open_lane(1); }, TF_DEVICE_FAULT, {"the card is gone"}));
}

// Counts the lanes whose state is stored outside of a round.
struct Stores {
  static constexpr const char* kName = "stores";
  uint32_t* count;
  void lower(Builder& build, const Operand& /*input*/, const Rows& /*output*/) const {
    build.add("stores", *this).replays = true;
  }
};

void run(const cpu::Queue& /*queue*/, const Pass& pass, const Stores& op) {
  if (pass.batch->rows == 0) *op.count += pass.runs;
}

TEST_F(EngineTest, SavingAPromptLeavesTheOthersStoresPutOff) {
  uint32_t stores = 0;
  model_.blocks.back().mixer = Stores{&stores};
  Target deferring = Target::cpu();
  deferring.defers_stores = true;
  Engine engine(model_, deferring, device_.abi(), generate_config(5, 64, 5 * kPageTokens));
  for (uint32_t lane = 0; lane < 5; ++lane) engine.open_lane(lane);
  const Tokens prompt = {7};
  run_round(engine, {{0, {1}}, {1, {2}}, {2, {3}}, {3, {4}}}, {piece_of(4, prompt)});
  for (uint32_t lane = 0; lane < 4; ++lane) engine.keep(lane, 1);

  std::vector<std::byte> bytes(engine.snapshots().measure(1));
  void* const block = bytes.data();
  const tf_snapshot_bytes snapshot{TF_SNAPSHOT_BYTES_SIZE, 0, bytes.size(), bytes.size(), &block};
  engine.save(4, snapshot);
  EXPECT_EQ(stores, 0U);
  engine.save(0, snapshot);
  EXPECT_EQ(stores, 4U);
}

TEST(FindTarget, NamesOneThatTheBuildLacks) {
  EXPECT_TRUE(refuses([] { find_target<Target>({TF_TARGET_SIZE, 0, "metal", 1}); }, TF_UNSUPPORTED, {"metal"}));
#ifndef TF_WITH_CUDA
  EXPECT_TRUE(refuses(
      [] {
        find_target<Target>({TF_TARGET_SIZE, 90, "cuda", 1});
      },
      TF_UNSUPPORTED, {"built without CUDA"}));
#endif
}

}  // namespace
}  // namespace tf::sdk::test
