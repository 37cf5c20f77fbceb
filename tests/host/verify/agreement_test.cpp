// The comparison of two targets, on a real trace and a copy of it with chosen differences.
#include "host/verify/agreement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>

#include "core/models/language/load.h"

namespace tf::host::verification {
namespace {

Trace trace_bundled_model() {
  core::ModelOptions options;
  options.path = TF_BUNDLED_MODEL;
  options.target = "cpu";
  options.threads = 1;
  options.capacity = {.context = 64, .lanes = 1};
  options.drafts.enabled = false;
  core::ModelPlan plan = core::plan_model(core::PluginRegistry({TF_BOLT_PLUGIN}), options);
  std::vector<int32_t> tokens(32);
  std::iota(tokens.begin(), tokens.end(), 1100);
  return record_trace(*core::load_instance(plan, options), tokens);
}

class Agreement : public testing::Test {
 protected:
  static constexpr uint32_t kMoeBlock = 1;

  // Adds noise of this relative size to what the block adds. Later residuals inherit it.
  void disturb(uint32_t block, float size) {
    const std::vector<float>& input = expected_.blocks.at(block - 1).output;
    const std::vector<float>& output = expected_.blocks.at(block).output;
    for (size_t i = 0; i < output.size(); ++i) {
      const float noise = size * (output[i] - input[i]) * normal_(random_);
      for (uint32_t later = block; later < actual_.blocks.size(); ++later) actual_.blocks[later].output[i] += noise;
    }
  }

  // The report's first line that tells of a fault; empty if none does.
  std::string first_fault() {
    char* buffer = nullptr;
    size_t size = 0;
    std::FILE* out = open_memstream(&buffer, &size);
    Report report(out);
    report.section("", [&] { compare_traces(report, actual_, expected_); });
    const bool passed = report.conclude();
    std::fclose(out);
    text_.assign(buffer, size);
    std::free(buffer);
    const size_t fault = text_.find("FAULT");
    EXPECT_EQ(passed, fault == std::string::npos);
    if (passed) return "";
    const size_t start = text_.rfind('\n', fault) + 1;
    return text_.substr(start, text_.find('\n', fault) - start);
  }

  const Trace expected_ = trace_bundled_model();
  Trace actual_ = expected_;
  std::string text_;
  std::mt19937 random_{1};
  std::normal_distribution<float> normal_;
};

TEST_F(Agreement, RoundingIsNoFault) {
  for (uint32_t block = 1; block < actual_.blocks.size(); ++block) disturb(block, 0.01F);
  EXPECT_EQ(first_fault(), "");
  EXPECT_NE(text_.find("block " + std::to_string(actual_.blocks.size() - 1)), std::string::npos) << text_;
  EXPECT_NE(text_.find("the same best token in 8 of 8 rows"), std::string::npos) << text_;
}

TEST_F(Agreement, AWrongBlockIsNamed) {
  disturb(2, 0.1F);
  EXPECT_TRUE(first_fault().starts_with("  block 2 ")) << text_;
}

TEST_F(Agreement, ANaNIsAFault) {
  actual_.blocks.at(3).output.back() = NAN;
  EXPECT_TRUE(first_fault().starts_with("  block 3 ")) << text_;
}

TEST_F(Agreement, ANearTieExcusesItsBlockButWrongRoutingDoesNot) {
  std::vector<int32_t>& experts = actual_.blocks.at(kMoeBlock).experts;
  ASSERT_FALSE(experts.empty());
  disturb(kMoeBlock, 0.1F);
  std::swap(experts[0], experts[1]);  // their order means nothing
  EXPECT_TRUE(first_fault().starts_with("  block 1 ")) << text_;
  experts[0] = -1;
  EXPECT_EQ(first_fault(), "");
  std::fill_n(experts.begin(), experts.size() / 4, -1);
  EXPECT_TRUE(first_fault().starts_with("  block 1 ")) << text_;
}

TEST_F(Agreement, AWrongHeadIsAFault) {
  std::ranges::reverse(actual_.logits.back());
  EXPECT_TRUE(first_fault().starts_with("  logits ")) << text_;
}

TEST_F(Agreement, TracesOfOtherShapesAreAFaultAndNoneIsNot) {
  actual_.blocks.at(2).output.pop_back();
  EXPECT_NE(first_fault().find("shapes"), std::string::npos);
  actual_.blocks.clear();
  EXPECT_EQ(first_fault(), "");
  EXPECT_NE(text_.find("not tested"), std::string::npos);
}

}  // namespace
}  // namespace tf::host::verification
