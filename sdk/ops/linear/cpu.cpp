#include "sdk/ops/linear/cpu.h"

#include <algorithm>
#include <array>
#include <vector>

#include "sdk/cpu/simd.h"
#include "sdk/ops/linear/cpu_quantized.h"
#include "sdk/ops/linear/cpu_stretches.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/linear/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sdk/ops/linear/cpu_integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

// Every sum is made alike, however many rows there are: within each stretch of kStretch columns a lane adds its
// products in order, then the lanes are added up, and the stretches' totals follow each other.
constexpr size_t kStretch = 1024;
// Rows of weights that are summed side by side. By 3 rows of activations they fill 16 vector registers.
constexpr size_t kGroup = 4;
constexpr size_t kTileStride = kStretch + 16;  // so that a tile's rows fall in different cache sets
// A stretch of this many rows of activations stays in the L2 cache.
constexpr size_t kBandRows = 66;
constexpr size_t kCacheLine = 64;
constexpr size_t kStreamLead = 512;  // bytes fetched ahead in a long run of weights
static_assert(kStretch % kIq2BlockValues == 0 && kLinearPanelRows % kGroup == 0);

// A place in a row of weights.
struct Cursor {
  const std::byte* data;
  const std::byte* scales;  // NVFP4's

  Cursor(const std::byte* stored, const std::byte* block_scales) : data(stored), scales(block_scales) {}
  Cursor(const Matrix& weight, size_t row, size_t col)
      : data(weight.data + row_bytes(weight.format, row * weight.cols + col)),
        scales(weight.format == Format::kNVFP4 ? weight.block_scales + (row * weight.cols + col) / kNvfp4BlockValues
                                               : nullptr) {}

  template <typename Reader>
  HWY_INLINE Reader read(size_t step) const {
    return {data + step * row_bytes(Reader::kFormat, Reader::kValues),
            Reader::kFormat == Format::kNVFP4 ? scales + step : nullptr};
  }

  template <typename Reader>
  HWY_INLINE void prefetch(size_t step, size_t lead) const {
    constexpr size_t kStepBytes = row_bytes(Reader::kFormat, Reader::kValues);
    TF_UNROLL
    for (size_t i = 0; i < kStepBytes; i += kCacheLine) __builtin_prefetch(data + step * kStepBytes + i + lead);
  }
};
using Group = std::array<Cursor, kGroup>;

template <typename Reader>
HWY_INLINE hn::Vec<Floats> vector_at(const Reader& reader, size_t run, size_t i) {
  const auto first = reader.at(run, i);
  if constexpr (sizeof(first) == sizeof(hn::Vec<Floats>)) {
    return first;
  } else {
    return Combine(Floats(), reader.at(run, i + 8), first);  // unqualified, as the scalar target has none
  }
}

#if HWY_TARGET != HWY_SCALAR
template <typename Vector>
HWY_INLINE auto add_blocks(Vector vector) {
  if constexpr (sizeof(vector) == kGroup * sizeof(float)) {
    return vector;
  } else {
    const hn::Half<hn::DFromV<Vector>> half;
    return add_blocks(hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

// In each block of four lanes: a0 + a2, b0 + b2, a1 + a3, b1 + b3.
HWY_INLINE auto add_across(hn::Vec<Floats> a, hn::Vec<Floats> b) {
  return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
}
#endif

// Adds up each vector's lanes, in one order for all four.
HWY_INLINE void add_lanes(const hn::Vec<Floats> (&sums)[kGroup], float* totals) {
#if HWY_TARGET == HWY_SCALAR
  for (size_t n = 0; n < kGroup; ++n) totals[n] = hn::GetLane(sums[n]);
#else
  const auto blocks = add_across(add_across(sums[0], sums[2]), add_across(sums[1], sums[3]));
  hn::StoreU(add_blocks(blocks), hn::Full128<float>(), totals);
#endif
}

// totals[row][n] = the sum over x's whole steps, for its first kRows rows.
template <typename Reader, size_t kRows, bool kFromMemory>
HWY_INLINE void sum_products(const Group& group, const RowSpan& x, float (&totals)[kRows][kGroup]) {
  constexpr size_t kRunValues = std::min(kRun, Reader::kValues);
  const Floats d;
  hn::Vec<Floats> sums[kRows][kGroup];
  TF_UNROLL
  for (size_t i = 0; i < kRows * kGroup; ++i) sums[i / kGroup][i % kGroup] = hn::Zero(d);
  const float* inputs = x.data;
  for (size_t step = 0; step < x.width / Reader::kValues; ++step) {
    if constexpr (kFromMemory) {
      TF_UNROLL
      for (const Cursor& cursor : group) cursor.prefetch<Reader>(step, kStreamLead);
    }
    const Reader readers[kGroup] = {group[0].read<Reader>(step), group[1].read<Reader>(step),
                                    group[2].read<Reader>(step), group[3].read<Reader>(step)};
    TF_KEEP_ROLLED
    for (size_t run = 0; run < Reader::kValues / kRunValues; ++run, inputs += kRunValues) {
      TF_UNROLL
      for (size_t i = 0; i < kRunValues; i += kLanes) {
        hn::Vec<Floats> values[kRows];
        TF_UNROLL
        for (size_t row = 0; row < kRows; ++row) values[row] = hn::LoadU(d, inputs + row * x.stride + i);
        TF_UNROLL
        for (size_t n = 0; n < kGroup; ++n) {
          const auto weights = vector_at(readers[n], run, i);
          TF_UNROLL
          for (size_t row = 0; row < kRows; ++row) sums[row][n] = hn::MulAdd(weights, values[row], sums[row][n]);
        }
      }
    }
  }
  TF_UNROLL
  for (size_t row = 0; row < kRows; ++row) add_lanes(sums[row], totals[row]);
}

// One row of activations meets the weights as they are decoded, in registers. The rows of a group lie far apart, which
// gives the memory four long streams to read.
template <typename Reader>
HWY_NOINLINE void multiply_row(const Matrix& weight, Range outputs, const RowSpan& x, float* y) {
  const float scale = weight.scale();
  const size_t spacing = (outputs.end - outputs.begin + kGroup - 1) / kGroup;
  for (size_t first = outputs.begin; first < outputs.begin + spacing; ++first) {
    size_t rows[kGroup];
    for (size_t n = 0; n < kGroup; ++n) rows[n] = std::min(first + n * spacing, outputs.end - 1);
    float results[kGroup] = {};
    for (size_t col = 0; col < weight.cols; col += kStretch) {
      const Group group = {
          {{weight, rows[0], col}, {weight, rows[1], col}, {weight, rows[2], col}, {weight, rows[3], col}}};
      float totals[1][kGroup];
      sum_products<Reader, 1, true>(group, x.columns(col, std::min(kStretch, weight.cols - col)), totals);
      for (size_t n = 0; n < kGroup; ++n) results[n] += scale * totals[0][n];
    }
    for (size_t n = 0; n < kGroup; ++n) y[rows[n]] = results[n];
  }
}

template <typename Reader>
HWY_NOINLINE void decode(const Matrix& weight, size_t row, size_t col, size_t count, float* HWY_RESTRICT out) {
  const Cursor from(weight, row, col);
  const size_t next_tile = kGroup * row_bytes(Reader::kFormat, weight.cols);
  constexpr size_t kRunValues = std::min(kRun, Reader::kValues);
  const size_t steps = count / Reader::kValues;
  for (size_t step = 0; step < steps; ++step) {
    from.prefetch<Reader>(step, next_tile);
    const auto reader = from.read<Reader>(step);
    TF_KEEP_ROLLED
    for (size_t run = 0; run < Reader::kValues / kRunValues; ++run, out += kRunValues) {
      TF_UNROLL
      for (size_t i = 0; i < kRunValues; i += kLanes) hn::Store(vector_at(reader, run, i), Floats(), out + i);
    }
  }
  if constexpr (block_values(Reader::kFormat) == 1) {
    if (const size_t left = count % kLanes; left > 0) {
      alignas(kCacheLine) std::byte padded[kLanes * sizeof(float)] = {};
      std::copy_n(from.read<Reader>(steps).data, row_bytes(Reader::kFormat, left), padded);
      hn::Store(Reader(padded, nullptr).at(0, 0), Floats(), out);
    }
  }
}

// y += scale * x * tile^T, for the first kRows rows and up to kGroup columns of y.
template <size_t kRows>
HWY_INLINE void add_tile_products(const float* tile, float scale, const RowSpan& x, const RowSpan& y) {
  const auto row_of_tile = [&](size_t n) {
    return Cursor(reinterpret_cast<const std::byte*>(tile + n * kTileStride), nullptr);
  };
  float totals[kRows][kGroup];
  sum_products<PlainReader<Format::kF32>, kRows, false>(
      {row_of_tile(0), row_of_tile(1), row_of_tile(2), row_of_tile(3)}, x, totals);
  for (size_t k = x.width - x.width % kLanes; k < x.width; ++k) {
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t n = 0; n < kGroup; ++n) totals[row][n] += tile[n * kTileStride + k] * x[row][k];
    }
  }
  TF_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    if (y.width == kGroup) {  // a fixed count makes it one vector
      for (size_t n = 0; n < kGroup; ++n) y[row][n] += scale * totals[row][n];
    } else {
      for (size_t n = 0; n < y.width; ++n) y[row][n] += scale * totals[row][n];
    }
  }
}

HWY_NOINLINE void add_tile(const float* tile, float scale, const RowSpan& x, const RowSpan& y) {
  size_t row = 0;
  for (; row + 3 <= x.count && x.count - row != 4; row += 3) {
    add_tile_products<3>(tile, scale, x.slice(row, 3), y.slice(row, 3));
  }
  for (; row + 2 <= x.count; row += 2) add_tile_products<2>(tile, scale, x.slice(row, 2), y.slice(row, 2));
  if (row < x.count) add_tile_products<1>(tile, scale, x.slice(row, 1), y.slice(row, 1));
}

using Decoder = decltype(&decode_stretch);

// A tile of weights is decoded once, stays in the L1 cache, and meets every row of a band there.
void multiply_band(Decoder decoder, const Matrix& weight, Range outputs, const RowSpan& x, const RowSpan& y) {
  alignas(kCacheLine) float tile[kGroup * kTileStride];
  const float scale = weight.scale();
  // The weights are best read in order, unless that would drive the activations out of the cache.
  const size_t panel = x.count * x.width <= kBandRows * kStretch ? kGroup : outputs.end - outputs.begin;
  for (size_t row = 0; row < y.count; ++row) std::fill_n(&y[row][outputs.begin], outputs.end - outputs.begin, 0.0F);
  for (size_t begin = outputs.begin; begin < outputs.end; begin += panel) {
    for (size_t col = 0; col < weight.cols; col += kStretch) {
      const size_t cols = std::min(kStretch, weight.cols - col);
      for (size_t first = begin; first < begin + panel; first += kGroup) {
        const size_t rows = std::min(kGroup, outputs.end - first);
        for (size_t n = 0; n < kGroup; ++n) {  // a short tile repeats its last row
          decoder(weight, first + std::min(n, rows - 1), col, cols, tile + n * kTileStride);
        }
        add_tile(tile, scale, x.columns(col, cols), y.columns(first, rows));
      }
    }
  }
}

void multiply_bands(Decoder decoder, const Matrix& weight, Range outputs, const RowSpan& x, const RowSpan& y) {
  for (size_t row = 0; row < x.count; row += kBandRows) {
    const size_t rows = std::min(kBandRows, x.count - row);
    multiply_band(decoder, weight, outputs, x.slice(row, rows), y.slice(row, rows));
  }
}

template <typename Reader>
void multiply_as(const Matrix& weight, Range outputs, const RowSpan& x, const RowSpan& y) {
  if (x.count == 1 && weight.cols % Reader::kValues == 0) return multiply_row<Reader>(weight, outputs, x, y.data);
  multiply_bands(decode<Reader>, weight, outputs, x, y);
}

template <typename... Readers>
void multiply_as_one_of(const Matrix& weight, Range outputs, const RowSpan& x, const RowSpan& y) {
  constexpr auto kReadElsewhere = [](Format format) {
    return is_decoded_in_stretches(format) || sums_integers(format);
  };
  static_assert(sizeof...(Readers) + std::ranges::count_if(kAllFormats, kReadElsewhere) == kAllFormats.size());
  ((weight.format == Readers::kFormat ? multiply_as<Readers>(weight, outputs, x, y) : void()), ...);
}

void multiply(const Matrix& weight, Range outputs, RowSpan x, RowSpan y) {
  if (is_decoded_in_stretches(weight.format)) return multiply_bands(decode_stretch, weight, outputs, x, y);
  multiply_as_one_of<PlainReader<Format::kF32>, PlainReader<Format::kF16>, PlainReader<Format::kBF16>,
                     PlainReader<Format::kFP8>, Nvfp4Reader, GgufNvfp4Reader, Iq4Reader, Iq2Reader>(weight, outputs, x,
                                                                                                    y);
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(target_name);

void linear(const Matrix& weight, Range outputs, RowSpan x, RowSpan y) {
  if (!sums_integers(weight.format)) return HWY_DYNAMIC_DISPATCH(multiply)(weight, outputs, x, y);
  std::vector<QuantizedRun> runs(x.count * weight.cols / QuantizedRun::kValues);
  const QuantizedRows quantized{runs.data(), x.count, x.count};
  for (size_t row = 0; row < x.count; ++row) quantize(x[row], quantized, row);
  linear(weight, outputs, quantized, y);
}

const char* simd_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace tf::sdk::cpu
#endif
