// Which projections of one input become one GEMM. A plan for CUDA needs no device.

#include <gtest/gtest.h>

#include <array>

#include "sdk/lowering/builder.h"

namespace tf::sdk::test {
namespace {

using Names = std::vector<std::string>;

constexpr uint32_t kHidden = 256;

class ProjectTogether : public testing::Test {
 protected:
  // The names of the steps that it adds.
  Names project(Builder& build) {
    const size_t first = build.steps.size();
    build.project_together({{"q", q_, results_[0]}, {"k", k_, results_[1]}, {"v", v_, results_[2]}},
                           build.operand(kHidden));
    Names names;
    for (const Step& step : std::span(build.steps).subspan(first)) names.push_back(step.name);
    return names;
  }
  const Linear& gemm(size_t index) const { return *cuda_.steps.at(index).as<Linear>(); }

  Matrix q_{"q", Format::kBF16, 200, kHidden};
  Matrix k_{"k", Format::kF16, 64, kHidden};
  Matrix v_{"v", Format::kBF16, 64, kHidden};
  std::array<Rows, 3> results_;
  Builder cuda_{Where::kCuda, {}, kPageTokens, {}, {}};
};

TEST_F(ProjectTogether, EachResultLiesWhereItsMatrixsTilesDo) {
  ASSERT_EQ(project(cuda_), Names{"q+k+v"});
  const Linear& all = gemm(0);
  EXPECT_EQ(all.weights.rows, 256 + 128 + 64);
  EXPECT_EQ(all.overlap, Overlap::kNone);
  const std::array<uint32_t, 3> first_rows = {0, 256, 384};
  for (size_t i = 0; i < results_.size(); ++i) {
    const PackedMatrix& own = cuda_.program.weights.stacks.at(i).packed;
    EXPECT_EQ(own.data, all.weights.data + first_rows[i] / kTileRows * own.tile_bytes());
    EXPECT_EQ(results_[i].row(5), all.sums.row(5) + first_rows[i]);
    EXPECT_EQ(results_[i].width, own.rows);
  }
}

TEST_F(ProjectTogether, AnotherFormatRunsBeside) {
  v_.format = Format::kQ6_K;
  ASSERT_EQ(project(cuda_), (Names{"q+k", "v"}));
  EXPECT_EQ(gemm(0).overlap, Overlap::kLeader);
  EXPECT_EQ(gemm(1).overlap, Overlap::kFollower);
}

TEST_F(ProjectTogether, AScaledMatrixSharesItsScaleWithNone) {
  const std::array<std::byte, sizeof(float)> scale{};
  k_.tensor_scale = scale.data();
  ASSERT_EQ(project(cuda_), (Names{"q", "k", "v"}));
  EXPECT_NE(gemm(1).weights.scales, gemm(0).weights.scales);
  EXPECT_NE(gemm(1).weights.scales, gemm(2).weights.scales);
}

TEST_F(ProjectTogether, MatricesThatWerePackedBeforeStayWhereTheyAre) {
  cuda_.pack(q_);
  cuda_.pack(v_);
  EXPECT_EQ(project(cuda_), (Names{"q", "k", "v"}));
  EXPECT_EQ(cuda_.program.weights.stacks.size(), 3);
}

TEST_F(ProjectTogether, ABuildThatPacksThemApartIsNotLentThem) {
  project(cuda_);
  Builder apart(Where::kCuda, {}, kPageTokens, {}, {});
  for (const Matrix& matrix : {q_, k_, v_}) apart.pack(matrix);
  EXPECT_NE(apart.program.weights.layout, cuda_.program.weights.layout);
}

TEST_F(ProjectTogether, TheCpuReadsEachInPlace) {
  Builder cpu(Where::kCpu, {}, kPageTokens, {}, {});
  EXPECT_EQ(project(cpu), (Names{"q", "k", "v"}));
  EXPECT_EQ(results_[1].stride, 64);
}

}  // namespace
}  // namespace tf::sdk::test
