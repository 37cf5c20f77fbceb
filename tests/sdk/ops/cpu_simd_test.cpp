// The SIMD ops against their formulas, on every instruction set that the machine has.
#include "sdk/ops/simd.h"

// The header above chooses the instruction sets.
#include <hwy/targets.h>

#include <algorithm>

#include "sdk/formats/floats.h"
#include "sdk/ops/attention/cpu.h"
#include "sdk/ops/attention/formula.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/ops/linear/formula.h"
#include "sdk/ops/mamba_scan/cpu.h"
#include "sdk/ops/mamba_scan/formula.h"
#include "tests/sdk/ops/bounds.h"
#include "tests/sdk/support/random_model.h"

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
    for (const uint32_t least_cols : {1U, 7U, 33U, 1025U, 2300U}) {
      const uint32_t cols = (least_cols + block_values(format) - 1) / block_values(format) * block_values(format);
      const Matrix weight = random_.matrix(format, random_.between(1, 19), cols);
      const std::vector<float> x = random_.floats(cols);
      Values scale;
      std::vector<float> row(cols);
      for (uint32_t n = 0; n < weight.rows; ++n) {
        decode_row(weight, n, row.data());
        scale.push_back(formula::dot(magnitudes(widen(row)), magnitudes(widen(x))));
      }
      // A sum of `cols` products in any order, and the tensor's scale on either side.
      EXPECT_TRUE(within(product(weight, x), formula::linear(weight, widen(x)), cols + 2, scale))
          << format_name(format) << " " << cols;
    }
  }
}

// One row, a few and many each take a path of their own.
TEST_P(CpuSimd, LinearBitsIgnoreTheRowCountAndTheSplit) {
  constexpr size_t kRows = 70;
  constexpr size_t kOutputs = 23;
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

TEST_P(CpuSimd, MambaScan) {
  for (const uint32_t state_size : {1U, 19U, 128U}) {
    ModelShape shape = awkward_shape();
    shape.state_size = state_size;
    Mamba mamba = random_mamba(random_, shape);
    mamba.dt_bias = random_.vector(mamba.heads, -12, 2);  // some steps are far below any clamp
    const cpu::MambaScan scan(mamba);
    const formula::Scan exact{mamba.heads,
                              mamba.head_dim,
                              mamba.groups,
                              state_size,
                              widen(mamba.dt_bias.values()),
                              widen(mamba.a_log.values()),
                              widen(mamba.skip.values())};
    formula::Scan absolute = exact;
    absolute.skip = magnitudes(exact.skip);

    std::vector<float> state(size_t{mamba.inner_width()} * state_size);
    Values exact_state(state.size());
    Values absolute_state(state.size());
    std::vector<float> y(mamba.inner_width());
    for (int row = 1; row <= 12; ++row) {
      const std::vector<float> conv = random_.floats(mamba.conv_width());
      const std::vector<float> dt = random_.floats(mamba.heads);
      for (size_t head = 0; head < mamba.heads; ++head)
        scan.step(head, conv.data(), dt.data(), state.data(), state.data(), y.data());
      const Values expected = formula::mamba_scan(exact, widen(conv), widen(dt), exact_state);
      const Values scale = formula::mamba_scan(absolute, magnitudes(widen(conv)), widen(dt), absolute_state);
      // The step magnifies its argument's rounding up to 13 times, and adds 5 of its own. The decay's exponent is under
      // 3.1, and has the step's error and 3 more. A row adds the exponential, a product and a sum to that.
      const double step_rounds = 13 + 5;
      const double state_rounds = step_rounds + 2 + row * (3.1 * (step_rounds + 3) + 4);
      ASSERT_TRUE(within(state, exact_state, state_rounds, absolute_state));
      ASSERT_TRUE(within(y, expected, state_rounds + state_size + 2, scale));
    }
  }
}

TEST_P(CpuSimd, Attention) {
  constexpr size_t kKvHeads = 2;
  const std::vector<uint32_t> pages = {2, 0, 3};
  for (const size_t head_dim : {1, 22, 128, 171}) {
    const size_t width = kKvHeads * head_dim;
    std::vector<uint16_t> memory(4 * 64 * 2 * width, 0xFFFF);
    const cpu::KvPages cache{memory.data(), 64, kKvHeads, head_dim};
    Values keys;
    Values values;
    for (size_t length = 1; length <= 150; ++length) {
      const std::vector<float> key = random_.floats(width);
      const std::vector<float> value = random_.floats(width);
      cpu::store_kv(cache, pages, length - 1, key.data(), value.data());
      for (const float k : key) keys.push_back(bf16_to_float(float_to_bf16(k)));
      for (const float v : value) values.push_back(bf16_to_float(float_to_bf16(v)));
      if (length % 64 > 1 && length % 21 != 0) continue;

      const std::vector<float> query = random_.floats(width, -4, 4);
      std::vector<float> out(width);
      for (size_t head = 0; head < kKvHeads; ++head)
        cpu::attention(cache, pages, length, head, &query[head * head_dim], &out[head * head_dim]);
      // A scaled score's terms add up to at most 4 sqrt(head_dim). Its error, through the sum and 8 more roundings of
      // differences twice that size, is a weight's relative error, above the line and below; then come the two sums.
      const auto size = static_cast<double>(head_dim);
      const double weight_rounds = 4 * std::sqrt(size) * (size + 16) + 3 * static_cast<double>(pages.size());
      ASSERT_TRUE(within(out, formula::attention(widen(query), keys, values, kKvHeads, head_dim),
                         2 * (weight_rounds + static_cast<double>(length)) + 1,
                         formula::attention(widen(query), keys, magnitudes(values), kKvHeads, head_dim)))
          << head_dim << " " << length;
    }
  }
}

}  // namespace
}  // namespace tf::sdk::test
