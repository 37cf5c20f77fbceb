// The gates' own logic, on the planted product and on bodies of a few lines.
#include "sdk/contract/gates.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "sdk/contract/controls.h"
#include "sdk/contract/coverage.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/runner.h"
#include "sdk/contract/trial.h"
#include "tests/sdk/support/test_device.h"

namespace tf::sdk::contract {
namespace {

testing::AssertionResult is(const Outcome& outcome, uint32_t verdict, const std::string& words = "") {
  if (outcome.verdict == verdict && outcome.evidence.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "verdict " << outcome.verdict << ": " << outcome.evidence;
}

// A kernel that copies its input, after which `spoil` may change the output.
Case copying(const std::function<void(const Trial&, const Tensor&)>& spoil, Shape shape = {5, 7}, double cost = 1) {
  const auto body = [=](Trial& trial) {
    const Table x = trial.rows("x", trial.shape().n, 1, 2);
    const Tensor y = trial.output(x.rows, x.width);
    const auto copy = [&] { std::ranges::copy(x.values, y.as<float>()); };
    const auto launch = [&] {
      copy();
      spoil(trial, y);
    };
    trial.run(launch, trial.shape().variant == 1 ? std::function<void()>(copy) : nullptr);
    trial.check(y, {.precision = {.ops = 4}, .cost = cost},
                [&](uint32_t row, uint32_t i) { return Expected{x[row][i]}; });
  };
  return {.name = "copy", .body = body, .served = {shape}};
}

void leave(const Trial& /*trial*/, const Tensor& /*y*/) {}
void move_one_ulp(const Trial& /*trial*/, const Tensor& y) { y[2][3] = std::nextafter(y[2][3], 9.0F); }

class Gates : public testing::Test {
 protected:
  Outcome run(const Case& entry, Gate gate) { return run_gate(rig_, entry, gate); }

  test::TestDevice device_{2};
  Rig rig_{device_.abi(), 0, false};
};

TEST_F(Gates, ASoundKernelPassesEveryGate) {
  for (const Gate gate : kGates) EXPECT_TRUE(is(run(planted_case(Flaw::kNone), gate), TF_VERDICT_PASS));
}

TEST_F(Gates, EveryGateHasAControlThatIsRedWhateverTheSeed) {
  Cases cases;
  add_controls(cases);
  for (const Gate gate : kGates) EXPECT_NE(std::ranges::count(cases.all(), gate, &Case::planted), 0);
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Rig rig(device_.abi(), seed, true);
    for (const Case& control : cases.all()) {
      if (control.where != Where::kCpu) continue;
      EXPECT_TRUE(is(run_gate(rig, control, *control.planted), TF_VERDICT_RED)) << control.name;
    }
  }
}

TEST_F(Gates, AControlThatPassesOrErrsIsMissed) {
  Case control = planted_case(Flaw::kNone);
  control.planted = Gate::kShapes;
  EXPECT_TRUE(is(run(control, Gate::kShapes), TF_VERDICT_MISSED, "not caught"));
  control.body = [](Trial&) { throw Error(TF_OUT_OF_MEMORY, "no room"); };
  EXPECT_TRUE(is(run(control, Gate::kShapes), TF_VERDICT_MISSED, "no room"));
  control.body = [](Trial&) { throw Error(TF_UNSUPPORTED, "too wide"); };
  EXPECT_TRUE(is(run(control, Gate::kShapes), TF_VERDICT_MISSED, "too wide"));
}

TEST_F(Gates, AKnownFindingIsToleratedOnlyAtItsGateAndWhileItLasts) {
  Case entry = planted_case(Flaw::kDropsLast);
  entry.known = {{Gate::kShapes, "loses a term"}};
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_KNOWN, "loses a term"));
  entry.known = {{Gate::kRepeat, "was flaky"}};
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_FAIL, "wrong"));
  EXPECT_TRUE(is(run(entry, Gate::kRepeat), TF_VERDICT_FAIL, "delete its entry"));
}

TEST_F(Gates, AReplacementMustHaveTheOriginalsBytes) {
  EXPECT_TRUE(is(run(copying(move_one_ulp), Gate::kShapes), TF_VERDICT_PASS));
  const auto replacing = [](Case entry) {
    entry.replaces = {"original"};
    return entry;
  };
  EXPECT_TRUE(is(run(replacing(copying(leave, {5, 7, 0, 1})), Gate::kShapes), TF_VERDICT_PASS, "bytes of original"));
  EXPECT_TRUE(is(run(replacing(copying(move_one_ulp, {5, 7, 0, 1})), Gate::kShapes), TF_VERDICT_FAIL, "byte 68"));
  EXPECT_TRUE(is(run(replacing(copying(leave)), Gate::kShapes), TF_VERDICT_FAIL, "takes the originals"));
}

TEST_F(Gates, AReplacementMustRestOnACaseHeldToFloat64) {
  const auto grounded = [&](const std::vector<std::string>& originals_original) {
    std::vector<Case> cases(2, copying(leave, {5, 7, 0, 1}));
    cases[0].replaces = {"original"};
    cases[1].name = "original";
    cases[1].replaces = originals_original;
    bool refused = false;
    run_cases(rig_, cases, "copy", false,
              [&](const tf_contract_result& result) { refused |= std::string(result.gate) == "replaces"; });
    return !refused;
  };
  EXPECT_TRUE(grounded({}));
  EXPECT_FALSE(grounded({"absent"}));
  EXPECT_FALSE(grounded({"copy"}));
}

TEST(Shapes, EdgesVaryOneDimensionOfTheFirstWithinWhatIsServed) {
  const std::vector<Shape> expected = {{8, 64, 96}, {1, 32, 128}, {1, 64, 96}, {7, 64, 96}, {8, 64, 32}, {8, 64, 128}};
  EXPECT_EQ(shapes_and_edges({expected[0], expected[1]}, {.rows = {8}, .k = {128, 32, 32}}), expected);
}

TEST_F(Gates, AnEdgeMayBeRefusedButNotAServedShape) {
  Case entry = copying([](const Trial& trial, const Tensor&) {
    if (trial.shape().n % 2 == 0) throw Error(TF_UNSUPPORTED, "even");
  });
  entry.tiles.n = {4};
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_PASS, "1 edges refused"));
  entry.served.push_back({5, 6});
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_FAIL, "refused: even"));
}

TEST_F(Gates, GuardsAreCheckedAtEveryEdge) {
  Case entry = copying([](const Trial& trial, const Tensor& y) {
    if (trial.shape().n == 5) y.as<float>()[-1] = 0;
  });
  entry.tiles.n = {4};
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_FAIL, "n 5: a guard"));
}

TEST_F(Gates, ASampleHoldsTheTileEdgesAndNoOutputGoesUnwritten) {
  const auto costly = [&](uint32_t row, uint32_t column, float value) {
    Case entry = copying([=](const Trial&, const Tensor& y) { y[row][column] += value; }, {300, 1000}, 1000);
    entry.tiles = {.rows = {64, 300, 300}, .n = {128, 1000, 1000}};
    return run(entry, Gate::kShapes);
  };
  EXPECT_TRUE(is(costly(0, 0, 0), TF_VERDICT_PASS, "sampled"));
  EXPECT_TRUE(is(costly(299, 383, 1), TF_VERDICT_FAIL, "[299, 383]"));
  EXPECT_TRUE(is(costly(128, 999, 1), TF_VERDICT_FAIL, "[128, 999]"));
  EXPECT_TRUE(is(costly(100, 100, NAN), TF_VERDICT_FAIL, "[100, 100]"));
}

TEST_F(Gates, ACaseThatProvesNothingFails) {
  Case entry = copying(leave);
  entry.accum = Type::kF32;
  EXPECT_TRUE(is(run(entry, Gate::kNonFinite), TF_VERDICT_FAIL, "prove nothing"));
  EXPECT_TRUE(is(run(entry, Gate::kSums), TF_VERDICT_FAIL, "prove nothing"));
  entry.body = [](Trial& trial) { trial.run([] {}); };
  EXPECT_TRUE(is(run(entry, Gate::kShapes), TF_VERDICT_FAIL, "checked nothing"));
  entry.body = [](Trial&) {};
  EXPECT_TRUE(is(run(entry, Gate::kRepeat), TF_VERDICT_FAIL, "launched nothing"));
}

TEST_F(Gates, ARowMayNotFollowItsPiece) {
  Case entry = copying(leave, {70, 3});
  entry.invariance = Invariance::kCut;
  EXPECT_TRUE(is(run(entry, Gate::kRows), TF_VERDICT_PASS));
  entry.body = copying([](const Trial&, const Tensor& y) { y[0][1] += 1; }).body;
  EXPECT_TRUE(is(run(entry, Gate::kRows), TF_VERDICT_FAIL, "as row 0"));
}

TEST(Bound, FollowsItsFormula) {
  const double work = 0x1p-14 / (1 - 0x1p-14) * 50 + (3 * 0x1p-24 + 0x1p-8) * 2 + 0.25;
  EXPECT_DOUBLE_EQ(bound({-2, 50, 0.25}, {Type::kBF16, 1024, 3, 1}, Type::kF32), work + 0x1p-8 * (2 + work));
  EXPECT_EQ(bound({}, {Type::kF16}, Type::kF32), 0x1p-24);
  EXPECT_EQ(gamma(128, Type::kBF16), 1);
}

TEST(Coverage, AKernelNeedsACaseThatDeclaresAndLaunchesIt) {
  const std::vector<Case> cases = {{.kernels = {"product<*, 1>"}, .where = Where::kCuda}};
  const Names image = {"product<A, 1>", "product<B, 1>", "product<A, 2>", "planted_sum"};
  const auto named = [](const std::vector<Coverage::Finding>& findings, uint32_t verdict) {
    Names names;
    for (const Coverage::Finding& finding : findings) {
      if (finding.outcome.verdict == verdict && finding.name != "image") names.insert(finding.name);
    }
    return names;
  };
  Coverage required(cases, image, true);
  EXPECT_TRUE(is(required.confirm(cases[0], {"product<A, 2>"}), TF_VERDICT_FAIL, "never launched"));
  EXPECT_TRUE(is(required.confirm(cases[0], {"product<A, 1>"}), TF_VERDICT_PASS));
  EXPECT_EQ(named(required.findings(false), TF_VERDICT_FAIL), Names{"product<A, 2>"});
  EXPECT_EQ(named(required.findings(true), TF_VERDICT_FAIL), (Names{"product<A, 2>", "product<B, 1>"}));
  EXPECT_EQ(named(Coverage(cases, image, false).findings(false), TF_VERDICT_UNCOVERED), Names{"product<A, 2>"});
}

TEST(Coverage, AHopperOnlyKernelNeedsALaunchOnlyWhereItMayRun) {
  const std::vector<Case> cases = {{.kernels = {"hopper_gemm"}, .where = Where::kCuda}};
  const Coverage coverage(cases, {"hopper_gemm"}, true);
  EXPECT_TRUE(is(coverage.findings(true, true).front().outcome, TF_VERDICT_FAIL, "launched it"));
  EXPECT_TRUE(is(coverage.findings(true, false).front().outcome, TF_VERDICT_PASS));
}

}  // namespace
}  // namespace tf::sdk::contract
