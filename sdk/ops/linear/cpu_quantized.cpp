#include "sdk/ops/linear/cpu_quantized.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "sdk/cpu/simd.h"
#include "sdk/ops/linear/cpu.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/linear/cpu_quantized.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sdk/ops/linear/cpu_codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {
namespace codes {

// A lane makes one output. It sums each part of a run as integers, and adds the parts up in order by add_part(), so
// the bits are the same however many rows there are.
constexpr size_t kRun = QuantizedRun::kValues;
constexpr size_t kPairs = kRun / 2;
constexpr size_t kPanelVectors = 2;
constexpr size_t kPanelRows = kPanelVectors * kLanes;
// Their sums stay in the L1 cache.
constexpr size_t kBandRows = 128;
// Rows whose integer sums fit the registers. Arm keeps two vectors for each.
constexpr size_t kRowsAtOnce = HWY_TARGET == HWY_AVX3 ? 8 : 4;
constexpr size_t kCacheLine = 64;
static_assert(kLinearPanelRows % kPanelRows == 0);

// Adds each lane's two products of 16-bit numbers to a sum. Arm keeps that in two vectors, which total_of() joins.
using PairSum = IntVector[2];

template <bool kVnni>
HWY_INLINE void add_pairs(WordVector weights, WordVector inputs, PairSum& sum) {
#if HWY_TARGET == HWY_SCALAR
  for (const int shift : {0, 16}) {
    sum[0].raw += static_cast<int16_t>(weights.raw >> shift) * static_cast<int16_t>(inputs.raw >> shift);
  }
#else
  if constexpr (kVnni) {
#if HWY_TARGET == HWY_AVX3  // Highway 1.0 has no op for it
    auto raw = sum[0].raw;
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(weights.raw), "v"(inputs.raw));
    sum[0].raw = raw;
#endif
  } else {
    const hn::Repartition<int16_t, Ints> d;
    sum[0] = hn::ReorderWidenMulAccumulate(Ints(), hn::BitCast(d, weights), hn::BitCast(d, inputs), sum[0], sum[1]);
  }
#endif
}

HWY_INLINE void clear(PairSum& sum) { sum[0] = sum[1] = hn::Zero(Ints()); }
HWY_INLINE IntVector total_of(const PairSum& sum) { return hn::RearrangeToOddPlusEven(sum[0], sum[1]); }

// Bytes 0 and 2 of each word, or 1 and 3, as 16-bit numbers less kBias.
template <int kBias>
HWY_INLINE WordVector pair_of(WordVector bytes, bool odd) {
#if HWY_TARGET == HWY_SCALAR
  const auto number = [&](int byte) { return (((bytes.raw >> (8 * byte)) & 255) - kBias) & 0xFFFF; };
  return hn::Set(Words(), number(odd ? 1 : 0) | number(odd ? 3 : 2) << 16);
#else
  const hn::Repartition<uint16_t, Words> d;
  const auto both = hn::BitCast(d, bytes);
  const auto pair = odd ? hn::ShiftRight<8>(both) : hn::And(both, hn::Set(d, 255));
  return hn::BitCast(Words(), hn::Sub(pair, hn::Set(d, kBias)));
#endif
}

HWY_INLINE WordVector spread_pair(const QuantizedRun& x, size_t pair) {
  return hn::Set(Words(), load_unaligned<uint32_t>(reinterpret_cast<const std::byte*>(x.codes + 2 * pair)));
}

template <bool kHasOffsets>
HWY_INLINE FloatVector add_part(FloatVector sum, IntVector products, FloatVector step, FloatVector offset,
                                const QuantizedRun& x) {
  const Floats d;
  FloatVector units = hn::ConvertTo(d, products);
  if constexpr (kHasOffsets) {
    units = hn::MulSub(units, step, hn::Mul(offset, hn::Set(d, static_cast<float>(x.sums[0] + x.sums[1]))));
  } else {
    units = hn::Mul(units, step);
  }
  return hn::MulAdd(units, hn::Set(d, x.unit), sum);
}

template <typename Reader>
HWY_INLINE FloatVector offset_of(const Reader& reader, size_t run) {
  if constexpr (Reader::kHasOffsets) return reader.offset(run);
  return hn::Zero(Floats());
}

// The first kCount rows of `outputs`; past its end, lanes repeat the last. Returns the rows to fetch meanwhile, which
// are the same ones at the end: what follows is another thread's.
template <size_t kCount>
HWY_INLINE const std::byte* find_rows(const Matrix& weight, Range outputs, const std::byte* (&rows)[kCount]) {
  const size_t stride = row_bytes(weight.format, weight.cols);
  for (size_t i = 0; i < kCount; ++i) rows[i] = weight.data + std::min(outputs.begin + i, outputs.end - 1) * stride;
  return outputs.begin + kCount < outputs.end ? rows[0] + kCount * stride : rows[0];
}

// While kRows rows are read side by side, the next kRows are fetched, a share each run, as a few long streams. Memory
// serves those faster than it does a stream for each row.
template <typename Reader, size_t kRows>
HWY_INLINE void prefetch_next(const std::byte* next, size_t stride, size_t offset, size_t run) {
  constexpr size_t kStreamRows = std::min<size_t>(kRows, block_values(Reader::kFormat) == kRun ? 4 : 16);
  constexpr size_t kShare = kStreamRows * block_bytes(Reader::kFormat) * kRun / block_values(Reader::kFormat);
  const std::byte* share = next + kStreamRows * offset + run * kShare;
  TF_UNROLL
  for (size_t row = 0; row < kRows; row += kStreamRows) {
    TF_UNROLL
    for (size_t i = 0; i < kShare; i += kCacheLine) __builtin_prefetch(share + row * stride + i);
  }
}

// One row of activations meets the codes in registers.
template <typename Reader, bool kVnni>
HWY_NOINLINE void multiply_row(const Matrix& weight, Range outputs, QuantizedRows x, float* y) {
  constexpr size_t kBlockBytes = block_bytes(Reader::kFormat);
  constexpr size_t kPartWords = kRun / 4 / Reader::kParts;
  const size_t stride = row_bytes(Reader::kFormat, weight.cols);
  const FloatVector scale = hn::Set(Floats(), weight.scale());
  for (size_t first = outputs.begin; first < outputs.end; first += kLanes) {
    const std::byte* rows[kLanes];
    const std::byte* next = find_rows(weight, {first, outputs.end}, rows);
    FloatVector sum = hn::Zero(Floats());
    const QuantizedRun* inputs = x.data;
    for (size_t offset = 0; offset < stride; offset += kBlockBytes) {
      const Reader reader({rows, offset});
      for (size_t run = 0; run < block_values(Reader::kFormat) / kRun; ++run, inputs += x.stride) {
        prefetch_next<Reader, kLanes>(next, stride, offset, run);
        TF_UNROLL
        for (size_t part = 0; part < Reader::kParts; ++part) {
          PairSum even;
          PairSum odd;
          clear(even);
          clear(odd);
          TF_UNROLL
          for (size_t j = part * kPartWords; j < (part + 1) * kPartWords; ++j) {
            const WordVector bytes = reader.codes(run, j);
            add_pairs<kVnni>(pair_of<0>(bytes, false), spread_pair(*inputs, 2 * j), even);
            add_pairs<kVnni>(pair_of<0>(bytes, true), spread_pair(*inputs, 2 * j + 1), odd);
          }
          const int32_t excess =
              Reader::kBias * (Reader::kParts == 2 ? inputs->sums[part] : inputs->sums[0] + inputs->sums[1]);
          const IntVector products = hn::Sub(hn::Add(total_of(even), total_of(odd)), hn::Set(Ints(), excess));
          sum = add_part<Reader::kHasOffsets>(sum, products, reader.step(run, part), offset_of(reader, run), *inputs);
        }
      }
    }
    float results[kLanes];
    hn::StoreU(hn::Mul(sum, scale), Floats(), results);
    std::copy_n(results, std::min(kLanes, outputs.end - first), y + first);
  }
}

// One run of a panel's weights.
struct Tile {
  WordVector pairs[kPairs][kPanelVectors];
  FloatVector steps[2][kPanelVectors];
  FloatVector offsets[kPanelVectors];
};
using PanelSums = FloatVector[kPanelVectors];

template <size_t kParts, bool kHasOffsets, bool kVnni, size_t kRows>
HWY_INLINE void add_rows(const Tile& tile, const QuantizedRun* x, PanelSums* HWY_RESTRICT sums) {
  TF_UNROLL
  for (size_t part = 0; part < kParts; ++part) {
    PairSum products[kRows][kPanelVectors];
    TF_UNROLL
    for (size_t i = 0; i < kRows * kPanelVectors; ++i) clear(products[i / kPanelVectors][i % kPanelVectors]);
    TF_KEEP_ROLLED
    for (size_t i = 0; i < kPairs / kParts; ++i) {
      const size_t pair = part * kPairs / kParts + i;
      TF_UNROLL
      for (size_t row = 0; row < kRows; ++row) {
        const WordVector inputs = spread_pair(x[row], pair);
        TF_UNROLL
        for (size_t v = 0; v < kPanelVectors; ++v) add_pairs<kVnni>(tile.pairs[pair][v], inputs, products[row][v]);
      }
    }
    TF_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      TF_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        sums[row][v] = add_part<kHasOffsets>(sums[row][v], total_of(products[row][v]), tile.steps[part][v],
                                             tile.offsets[v], x[row]);
      }
    }
  }
}

template <size_t kParts, bool kHasOffsets, bool kVnni, size_t kRows = kRowsAtOnce>
HWY_NOINLINE void add_tile(const Tile& tile, const QuantizedRun* x, size_t rows, PanelSums* sums) {
  for (; rows >= kRows; rows -= kRows, x += kRows, sums += kRows) {
    add_rows<kParts, kHasOffsets, kVnni, kRows>(tile, x, sums);
  }
  if constexpr (kRows > 1) {
    if (rows > 0) add_tile<kParts, kHasOffsets, kVnni, kRows / 2>(tile, x, rows, sums);
  }
}

using TileAdder = void (*)(const Tile&, const QuantizedRun*, size_t, PanelSums*);

// The first panel of `outputs`. Each run of it is unpacked once, and meets every row of a band.
template <typename Reader>
HWY_NOINLINE void multiply_panel(TileAdder add, const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y) {
  constexpr size_t kBlockBytes = block_bytes(Reader::kFormat);
  constexpr size_t kRuns = block_values(Reader::kFormat) / kRun;
  const size_t stride = row_bytes(Reader::kFormat, weight.cols);
  const std::byte* rows[kPanelRows];
  const std::byte* next = find_rows(weight, outputs, rows);
  Tile tile{};
  PanelSums sums[kBandRows];
  for (size_t row = 0; row < x.count; ++row) sums[row][0] = sums[row][1] = hn::Zero(Floats());
  const QuantizedRun* inputs = x.data;
  for (size_t offset = 0; offset < stride; offset += kBlockBytes) {
    const Reader readers[kPanelVectors] = {Reader({rows, offset}), Reader({rows + kLanes, offset})};
    for (size_t run = 0; run < kRuns; ++run, inputs += x.stride) {
      prefetch_next<Reader, kPanelRows>(next, stride, offset, run);
      TF_UNROLL
      for (size_t v = 0; v < kPanelVectors; ++v) {
        TF_UNROLL
        for (size_t j = 0; j < kRun / 4; ++j) {
          const WordVector bytes = readers[v].codes(run, j);
          tile.pairs[2 * j][v] = pair_of<Reader::kBias>(bytes, false);
          tile.pairs[2 * j + 1][v] = pair_of<Reader::kBias>(bytes, true);
        }
        TF_UNROLL
        for (size_t part = 0; part < Reader::kParts; ++part) tile.steps[part][v] = readers[v].step(run, part);
        tile.offsets[v] = offset_of(readers[v], run);
      }
      add(tile, inputs, x.count, sums);
    }
  }
  const FloatVector scale = hn::Set(Floats(), weight.scale());
  for (size_t row = 0; row < x.count; ++row) {
    float results[kPanelRows];
    for (size_t v = 0; v < kPanelVectors; ++v) hn::StoreU(hn::Mul(sums[row][v], scale), Floats(), results + v * kLanes);
    std::copy_n(results, std::min(kPanelRows, outputs.end - outputs.begin), &y[row][outputs.begin]);
  }
}

template <typename Reader, bool kVnni>
void multiply_as(const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y) {
  static_assert(sums_integers(Reader::kFormat));
  if (x.count == 1) return multiply_row<Reader, kVnni>(weight, outputs, x, y.data);
  for (size_t row = 0; row < x.count; row += kBandRows) {
    const size_t rows = std::min(kBandRows, x.count - row);
    for (size_t first = outputs.begin; first < outputs.end; first += kPanelRows) {
      multiply_panel<Reader>(add_tile<Reader::kParts, Reader::kHasOffsets, kVnni>, weight, {first, outputs.end},
                             x.slice(row, rows), y.slice(row, rows));
    }
  }
}

template <typename... Readers>
void multiply_as_one_of(const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y) {
  static_assert(sizeof...(Readers) == std::ranges::count_if(kAllFormats, sums_integers));
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) {
    return ((weight.format == Readers::kFormat ? multiply_as<Readers, true>(weight, outputs, x, y) : void()), ...);
  }
#endif
  ((weight.format == Readers::kFormat ? multiply_as<Readers, false>(weight, outputs, x, y) : void()), ...);
}

}  // namespace codes

void multiply_codes(const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y) {
  using codes::KReader;
  using codes::SimpleReader;
  codes::multiply_as_one_of<SimpleReader<Format::kQ8_0, 8>, SimpleReader<Format::kQ4_0, 4>,
                            SimpleReader<Format::kQ5_0, 5>, KReader<Format::kQ4_K>, KReader<Format::kQ5_K>,
                            codes::Q6Reader>(weight, outputs, x, y);
}

// Plain loops, which the compiler turns into each instruction set's vectors.
void quantize_run(const float* HWY_RESTRICT values, QuantizedRun& run) {
  constexpr size_t kValues = QuantizedRun::kValues;
  constexpr int kFractionBits = 23;
  constexpr float kRounder = 0x1.8p23F;  // a sum with it has the nearest integer in its low bits
  uint32_t largest = 0;
  TF_KEEP_ROLLED
  for (size_t i = 0; i < kValues; ++i) largest = std::max(largest, std::bit_cast<uint32_t>(values[i]) & 0x7FFFFFFFU);
  // Half a unit is added first, so that no code rounds up to 2^15. The unit stays a normal number.
  const uint32_t exponent = std::max((largest + (1U << (kFractionBits - 15))) >> kFractionBits, 15U) - 14;
  const auto inverse = std::bit_cast<float>((254 - exponent) << kFractionBits);
  const bool finite = largest < std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  run.unit = finite ? std::bit_cast<float>(exponent << kFractionBits) : std::numeric_limits<float>::quiet_NaN();
  int16_t codes[kValues];
  TF_KEEP_ROLLED
  for (size_t i = 0; i < kValues; ++i)
    codes[i] = static_cast<int16_t>(std::bit_cast<uint32_t>(values[i] * inverse + kRounder));
  for (size_t half = 0; half < 2; ++half) {
    int32_t sum = 0;
    TF_KEEP_ROLLED
    for (size_t i = 0; i < kValues / 2; ++i) sum += codes[half * kValues / 2 + i];
    run.sums[half] = sum;
  }
  for (size_t i = 0; i < kValues; i += 4) {
    run.codes[i] = codes[i];
    run.codes[i + 1] = codes[i + 2];
    run.codes[i + 2] = codes[i + 1];
    run.codes[i + 3] = codes[i + 3];
  }
}

void quantize_row(std::span<const float> values, QuantizedRows to, size_t row) {
  for (size_t run = 0; run < values.size() / QuantizedRun::kValues; ++run) {
    quantize_run(&values[run * QuantizedRun::kValues], to.data[run * to.stride + row]);
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(multiply_codes);
HWY_EXPORT(quantize_row);

void quantize(std::span<const float> values, QuantizedRows to, size_t row) {
  HWY_DYNAMIC_DISPATCH(quantize_row)(values, to, row);
}

void linear(const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y) {
  HWY_DYNAMIC_DISPATCH(multiply_codes)(weight, outputs, x, y);
}

}  // namespace tf::sdk::cpu
#endif
