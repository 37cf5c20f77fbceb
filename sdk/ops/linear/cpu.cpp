#include "sdk/ops/linear/cpu.h"

#include <algorithm>

#include "sdk/ops/simd.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/linear/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sdk/ops/linear/cpu_decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

// A tile of weights is decoded once, stays in the L1 cache, and meets every row of activations there. Its 4 rows by 3
// of those make 12 sums, which with their operands fill 16 vector registers.
constexpr size_t kTileRows = 4;
constexpr size_t kTileCols = 1024;
constexpr size_t kTileStride = kTileCols + 16;  // so that the rows fall in different cache sets
static_assert(kTileCols % kIq2BlockValues == 0 && kLinearPanelRows % kTileRows == 0);

// y += scale * x * tile^T, for the first kRows rows. Each sum is a chain of its own, the same whatever kRows is.
template <size_t kRows>
void add_products(const float* HWY_RESTRICT tile, float scale, const Rows& x, const Rows& y) {
  const Floats d;
  hn::Vec<Floats> sums[kRows][kTileRows];
  TF_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    TF_UNROLL
    for (size_t n = 0; n < kTileRows; ++n) sums[row][n] = hn::Zero(d);
  }
  const size_t whole = x.width - x.width % hn::Lanes(d);
  for (size_t k = 0; k < whole; k += hn::Lanes(d)) {
    hn::Vec<Floats> inputs[kRows];
    TF_UNROLL
    for (size_t row = 0; row < kRows; ++row) inputs[row] = hn::LoadU(d, x.data + row * x.stride + k);
    TF_UNROLL
    for (size_t n = 0; n < kTileRows; ++n) {
      const auto weights = hn::Load(d, tile + n * kTileStride + k);
      TF_UNROLL
      for (size_t row = 0; row < kRows; ++row) sums[row][n] = hn::MulAdd(weights, inputs[row], sums[row][n]);
    }
  }
  float totals[kRows][kTileRows];
  TF_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    TF_UNROLL
    for (size_t n = 0; n < kTileRows; ++n) totals[row][n] = hn::GetLane(hn::SumOfLanes(d, sums[row][n]));
  }
  for (size_t row = 0; row < kRows; ++row) {
    for (size_t n = 0; n < y.width; ++n) {
      float total = totals[row][n];
      for (size_t k = whole; k < x.width; ++k) total += tile[n * kTileStride + k] * x[row][k];
      y[row][n] += scale * total;
    }
  }
}

void add_all_products(const float* tile, float scale, const Rows& x, const Rows& y) {
  size_t row = 0;
  for (; row + 3 <= x.count; row += 3) add_products<3>(tile, scale, x.slice(row, 3), y.slice(row, 3));
  if (x.count - row == 2) add_products<2>(tile, scale, x.slice(row, 2), y.slice(row, 2));
  if (x.count - row == 1) add_products<1>(tile, scale, x.slice(row, 1), y.slice(row, 1));
}

void multiply(const Matrix& weight, Range outputs, Rows x, Rows y) {
  alignas(64) float tile[kTileRows * kTileStride];
  const float scale = weight.scale();
  const size_t stride = row_bytes(weight.format, weight.cols);
  const size_t tile_bytes = row_bytes(weight.format, kTileCols);
  const bool has_scales = weight.format == Format::kNVFP4;
  for (size_t row = 0; row < y.count; ++row) std::fill_n(&y[row][outputs.begin], outputs.end - outputs.begin, 0.0F);

  for (size_t first = outputs.begin; first < outputs.end; first += kTileRows) {
    const size_t rows = std::min(kTileRows, outputs.end - first);
    for (size_t col = 0; col < weight.cols; col += kTileCols) {
      const size_t cols = std::min(kTileCols, weight.cols - col);
      for (size_t n = 0; n < kTileRows; ++n) {
        const size_t row = first + std::min(n, rows - 1);  // a short tile repeats its last row
        const std::byte* scales =
            has_scales ? weight.block_scales + (row * weight.cols + col) / kNvfp4BlockValues : nullptr;
        decode(weight.format, weight.data + row * stride + col / kTileCols * tile_bytes, scales, cols,
               tile + n * kTileStride);
      }
      add_all_products(tile, scale, x.columns(col, cols), y.columns(first, rows));
    }
  }
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(target_name);

void linear(const Matrix& weight, Range outputs, Rows x, Rows y) {
  HWY_DYNAMIC_DISPATCH(multiply)(weight, outputs, x, y);
}

const char* simd_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tf::sdk::cpu
#endif
