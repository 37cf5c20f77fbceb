// The SIMD ops against their formulas, on every instruction set that the machine has.
#include "sdk/cpu/simd.h"

// The header above chooses the instruction sets.
#include <hwy/targets.h>

#include <algorithm>

#include "abi/kernels.h"
#include "sdk/contract/plugin.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/ops/linear/cpu_quantized.h"
#include "tests/sdk/ops/bounds.h"
#include "tests/sdk/support/random_weights.h"
#include "tests/sdk/support/test_device.h"

namespace tf::sdk::test {
namespace {

using formula::Values;
using formula::widen;

class CpuSimd : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    ASSERT_STREQ(cpu::simd_name(), hwy::TargetName(GetParam()));
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  RandomWeights random_{4};
};

INSTANTIATE_TEST_SUITE_P(, CpuSimd, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const testing::TestParamInfo<int64_t>& target) { return hwy::TargetName(target.param); });

std::vector<float> product(const Matrix& weight, std::vector<float> x) {
  const size_t rows = x.size() / weight.cols;
  std::vector<float> y(rows * weight.rows, NAN);
  cpu::linear(weight, {0, weight.rows}, {x.data(), rows, weight.cols, weight.cols},
              {y.data(), rows, weight.rows, weight.rows});
  return y;
}

TEST_P(CpuSimd, LinearDecodesEveryValueExactly) {
  for (const Format format : kAllFormats) {
    const uint32_t cols = block_values(format) == 1 ? 1043 : 1280;
    const Matrix weight = random_.matrix(format, 6, cols);
    std::vector<float> identity(size_t{cols} * cols);
    for (size_t k = 0; k < cols; ++k) identity[k * cols + k] = 1;
    const std::vector<float> transposed = product(weight, identity);
    std::vector<float> row(cols);
    for (uint32_t n = 0; n < weight.rows; ++n) {
      decode_row(weight, n, row.data());
      for (size_t k = 0; k < cols; ++k) ASSERT_EQ(transposed[k * weight.rows + n], row[k]) << format_name(format);
    }
  }
}

TEST_P(CpuSimd, Linear) {
  for (const Format format : kAllFormats) {
    if (cpu::sums_integers(format)) continue;  // the contract has their bound
    for (const uint32_t least_cols : {1U, 7U, 33U, 1025U, 2300U}) {
      const uint32_t cols = (least_cols + block_values(format) - 1) / block_values(format) * block_values(format);
      const Matrix weight = random_.matrix(format, random_.between(1, 19), cols);
      const std::vector<float> x = random_.floats(cols);
      Values expected;
      Values scale;
      std::vector<float> row(cols);
      for (uint32_t n = 0; n < weight.rows; ++n) {
        decode_row(weight, n, row.data());
        expected.push_back(formula::dot(widen(row), widen(x)));
        scale.push_back(formula::dot(magnitudes(widen(row)), magnitudes(widen(x))));
      }
      // A sum of `cols` products in any order, and the tensor's scale on either side.
      EXPECT_TRUE(within(product(weight, x), expected, cols + 2, scale)) << format_name(format) << " " << cols;
    }
  }
}

// One row, a few and many each take a path of their own.
TEST_P(CpuSimd, LinearBitsIgnoreTheRowCountAndTheSplit) {
  constexpr size_t kRows = 135;
  constexpr size_t kOutputs = 37;
  const auto check = [&](Format format, uint32_t cols) {
    const Matrix weight = random_.matrix(format, kOutputs, cols);
    std::vector<float> x = random_.floats(kRows * cols);
    const std::vector<float> whole = product(weight, x);
    for (const size_t rows : {1, 2, 4, 5}) {
      std::vector<float> y(whole.size());
      for (size_t first = 0; first < kRows; first += rows) {
        const size_t count = std::min(rows, kRows - first);
        const size_t cut = first % kOutputs;
        for (const cpu::Range outputs : {cpu::Range{0, cut}, {cut, kOutputs}}) {
          cpu::linear(weight, outputs, {&x[first * cols], count, cols, cols},
                      {&y[first * kOutputs], count, kOutputs, kOutputs});
        }
      }
      EXPECT_EQ(y, whole) << format_name(format) << " " << cols << " " << rows;
    }
  };
  for (const Format format : kAllFormats) check(format, 1280);
  check(Format::kBF16, 1101);
}

// Each weight is 1 for one input, so the outputs are the inputs as the GEMM sees them.
TEST_P(CpuSimd, QuantizedInputsKeepFifteenBitsOfTheLargest) {
  constexpr uint32_t kCols = kQ8BlockValues;
  std::vector<uint8_t> blocks(kCols * kQ8BlockBytes);
  for (size_t n = 0; n < kCols; ++n) {
    blocks[n * kQ8BlockBytes + 1] = 0x3C;  // an F16 one
    blocks[n * kQ8BlockBytes + 2 + n] = 1;
  }
  const Matrix identity{"", Format::kQ8_0, kCols, kCols, reinterpret_cast<const std::byte*>(blocks.data())};
  // Among them those that round up to the next power of two, and those that just do not.
  for (const float largest : {0.0F, 1.0F, -0x1.fffffep0F, 0x1.fffep0F, 0x1.fffdfep0F, 1e-33F, -3e38F}) {
    std::vector<float> x = random_.floats(kCols);
    for (float& value : x) value = std::fmod(value, 1.0F) * largest;
    x[5] = largest;
    const std::vector<float> y = product(identity, x);
    for (size_t i = 0; i < kCols; ++i) {
      EXPECT_LE(std::fabs(y[i] - x[i]), std::fabs(largest) * 0x1p-15 * (1 + 0x1p-15)) << largest << " " << i;
    }
  }
}

TEST_P(CpuSimd, KernelsKeepTheirContracts) {
  const TestDevice device;
  const tf_contract_options options{.size = TF_CONTRACT_OPTIONS_SIZE,
                                    .small = 1,
                                    .filter = "linear.Q,mamba_scan,mamba_conv,gated_norm,attention",
                                    .seed = 4};
  int passed = 0;
  const auto count = [](void* user, const tf_contract_result* result) {
    EXPECT_NE(result->verdict, TF_VERDICT_FAIL) << result->name << " " << result->gate << ": " << result->evidence;
    *static_cast<int*>(user) += result->verdict == TF_VERDICT_PASS ? 1 : 0;
  };
  ASSERT_EQ(contract::run_contract(contract::add_sdk_cases, &device.abi(), &options, count, &passed, nullptr), TF_OK);
  EXPECT_GT(passed, 0);
}

}  // namespace
}  // namespace tf::sdk::test
