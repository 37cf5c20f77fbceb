// Readers of the codes in ggml's integer blocks, whose layouts are in sdk/formats/. Each lane reads a row of its own.
//
// A reader is made from one block of each row. `codes(run, j)` has values 4j to 4j + 3 of a run of 32, a byte each. A
// value is step * (code - kBias), less an offset where the format has them; `step(run, part)` is that of one of the
// run's kParts equal parts.
#if defined(TF_SDK_OPS_LINEAR_CPU_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_SDK_OPS_LINEAR_CPU_CODES_INL_H
#undef TF_SDK_OPS_LINEAR_CPU_CODES_INL_H
#else
#define TF_SDK_OPS_LINEAR_CPU_CODES_INL_H
#endif

#include <hwy/highway.h>

#include "sdk/formats/floats.h"
#include "sdk/formats/weights.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE::codes {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;
using WordVector = hn::Vec<Words>;

constexpr size_t kLanes = hn::MaxLanes(Floats());

// The same place in each lane's row.
struct Blocks {
  const std::byte* const* rows;
  size_t offset;
};

#if HWY_TARGET != HWY_SCALAR
// 16 bytes of every fourth row.
template <typename Tag>
HWY_INLINE auto load_spaced(Tag d, const std::byte* const* rows, size_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::BitCast(d, hn::LoadU(hn::Full128<uint8_t>(), reinterpret_cast<const uint8_t*>(rows[0] + offset)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, load_spaced(half, rows + hn::MaxLanes(half), offset), load_spaced(half, rows, offset));
  }
}
#endif

// out[i] = word i of each block from byte `first` on, for a multiple of four words.
template <size_t kCount>
HWY_INLINE void load_words(Blocks blocks, size_t first, WordVector* out) {
  const Words d;
  TF_UNROLL
  for (size_t i = 0; i < kCount; i += 4) {
    const size_t offset = blocks.offset + first + 4 * i;
#if HWY_TARGET == HWY_SCALAR
    for (size_t j = 0; j < 4; ++j) out[i + j] = hn::Set(d, load_unaligned<uint32_t>(blocks.rows[0] + offset + 4 * j));
#else
    const WordVector rows[] = {load_spaced(d, blocks.rows, offset), load_spaced(d, blocks.rows + 1, offset),
                               load_spaced(d, blocks.rows + 2, offset), load_spaced(d, blocks.rows + 3, offset)};
    const WordVector low[] = {hn::InterleaveLower(d, rows[0], rows[2]), hn::InterleaveLower(d, rows[1], rows[3])};
    const WordVector high[] = {hn::InterleaveUpper(d, rows[0], rows[2]), hn::InterleaveUpper(d, rows[1], rows[3])};
    out[i] = hn::InterleaveLower(d, low[0], low[1]);
    out[i + 1] = hn::InterleaveUpper(d, low[0], low[1]);
    out[i + 2] = hn::InterleaveLower(d, high[0], high[1]);
    out[i + 3] = hn::InterleaveUpper(d, high[0], high[1]);
#endif
  }
}

// The bits of `mask`, after bit `from` has moved to bit `to`.
HWY_INLINE WordVector field(WordVector words, size_t from, uint32_t mask, size_t to = 0) {
  if (from > to) words = hn::ShiftRightSame(words, static_cast<int>(from - to));
  if (from < to) words = hn::ShiftLeftSame(words, static_cast<int>(to - from));
  return hn::And(words, hn::Set(Words(), mask));
}

HWY_INLINE FloatVector to_floats(WordVector words) { return hn::ConvertTo(Floats(), hn::BitCast(Ints(), words)); }

// The F16 from bit `from` on.
HWY_INLINE FloatVector half_at(WordVector words, size_t from) {
  const WordVector bits = field(words, from, 0xFFFF);
#if HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128  // they cannot convert one
  uint32_t halves[kLanes];
  float values[kLanes];
  hn::StoreU(bits, Words(), halves);
  for (size_t i = 0; i < kLanes; ++i) values[i] = f16_to_float(static_cast<uint16_t>(halves[i]));
  return hn::LoadU(Floats(), values);
#else
  const auto halves = hn::DemoteTo(hn::Rebind<uint16_t, Floats>(), hn::BitCast(Ints(), bits));
  return hn::PromoteTo(Floats(), hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), halves));
#endif
}

constexpr uint32_t kEachByte = 0x01010101;

// The bits of `mask` in each byte, from a bit on that is known only at run time.
HWY_INLINE WordVector low_bits(WordVector words, size_t from, uint32_t mask) {
  return field(hn::ShiftRightSame(words, static_cast<int>(from)), 0, mask * kEachByte);
}

// Adds 16 to byte i of each word where that word of `fifths` has bit first + i set in its byte `byte`.
HWY_INLINE WordVector add_fifth_bits(WordVector nibbles, WordVector fifths, size_t byte, size_t first) {
#if HWY_TARGET == HWY_SCALAR
  for (size_t i = 0; i < 4; ++i)
    nibbles = hn::Or(nibbles, field(fifths, 8 * byte + first + i, 16U << 8 * i, 4 + 8 * i));
  return nibbles;
#else
  const Words d;
  const hn::Repartition<uint8_t, Words> bytes;
  alignas(16) static constexpr uint32_t kWordStarts[] = {0, 4 * kEachByte, 8 * kEachByte, 12 * kEachByte};
  const WordVector places = hn::Add(hn::LoadDup128(d, kWordStarts), hn::Set(d, byte * kEachByte));
  const auto copies = hn::TableLookupBytes(hn::BitCast(bytes, fifths), hn::BitCast(bytes, places));
  const auto is_set = hn::TestBit(copies, hn::BitCast(bytes, hn::Set(d, 0x08040201U << first)));
  const auto low = hn::BitCast(bytes, nibbles);
  return hn::BitCast(d, hn::IfThenElse(is_set, hn::Add(low, hn::Set(bytes, 16)), low));
#endif
}

// Q8_0, Q4_0 and Q5_0.
template <Format kSimple, int kBits>
struct SimpleReader {
  static constexpr Format kFormat = kSimple;
  static constexpr int kBias = 1 << (kBits - 1);
  static constexpr size_t kParts = 1;
  static constexpr bool kHasOffsets = false;
  static constexpr size_t kWords = kBits == 8 ? 8 : 4;
  WordVector head[4];
  WordVector words[kWords];

  HWY_INLINE explicit SimpleReader(Blocks blocks) {
    load_words<4>(blocks, 0, head);
    load_words<kWords>(blocks, block_bytes(kFormat) - 4 * kWords, words);
  }
  HWY_INLINE FloatVector step(size_t /*run*/, size_t /*part*/) const { return half_at(head[0], 0); }
  HWY_INLINE WordVector codes(size_t /*run*/, size_t j) const {
    if constexpr (kBits == 8) return hn::Xor(words[j], hn::Set(Words(), 128 * kEachByte));
    const WordVector nibbles = field(words[j % 4], j / 4 * 4, 15 * kEachByte);
    if constexpr (kBits == 4) return nibbles;
    const size_t byte = 2 + j / 2;
    return add_fifth_bits(nibbles, head[byte / 4], byte % 4, j % 2 * 4);
  }
};

// Q4_K and Q5_K.
template <Format kK>
struct KReader {
  static constexpr Format kFormat = kK;
  static constexpr int kBias = 0;
  static constexpr size_t kParts = 1;
  static constexpr bool kHasOffsets = true;
  static constexpr size_t kWords = block_bytes(kFormat) / 4;
  WordVector words[kWords];
  FloatVector d;
  FloatVector dmin;
  WordVector scales[2];  // a byte for each run
  WordVector minimums[2];

  HWY_INLINE explicit KReader(Blocks blocks) {
    load_words<kWords>(blocks, 0, words);
    d = half_at(words[0], 0);
    dmin = half_at(words[0], 16);
    scales[0] = field(words[1], 0, 63 * kEachByte);
    minimums[0] = field(words[2], 0, 63 * kEachByte);
    scales[1] = hn::Or(field(words[3], 0, 15 * kEachByte), field(words[1], 6, 48 * kEachByte, 4));
    minimums[1] = hn::Or(field(words[3], 4, 15 * kEachByte), field(words[2], 6, 48 * kEachByte, 4));
  }
  HWY_INLINE FloatVector step(size_t run, size_t /*part*/) const { return hn::Mul(d, of_run(scales, run)); }
  HWY_INLINE FloatVector offset(size_t run) const { return hn::Mul(dmin, of_run(minimums, run)); }
  HWY_INLINE WordVector codes(size_t run, size_t j) const {
    const WordVector nibbles = low_bits(words[kWords - 32 + run / 2 * 8 + j], run % 2 * 4, 15);
    if constexpr (kFormat == Format::kQ4_K) return nibbles;
    return hn::Or(nibbles, hn::ShiftLeft<4>(low_bits(words[4 + j], run, 1)));
  }

 private:
  static HWY_INLINE FloatVector of_run(const WordVector* bytes, size_t run) {
    return to_floats(hn::And(hn::ShiftRightSame(bytes[run / 4], static_cast<int>(run % 4 * 8)), hn::Set(Words(), 255)));
  }
};

struct Q6Reader {
  static constexpr Format kFormat = Format::kQ6_K;
  static constexpr int kBias = 32;
  static constexpr size_t kParts = 2;
  static constexpr bool kHasOffsets = false;
  WordVector words[52];
  FloatVector d;

  HWY_INLINE explicit Q6Reader(Blocks blocks) {
    load_words<52>(blocks, 0, words);
    WordVector last[4];
    load_words<4>(blocks, block_bytes(kFormat) - 16, last);
    d = half_at(last[3], 16);
  }
  HWY_INLINE FloatVector step(size_t run, size_t part) const {
    const auto at_top = hn::ShiftLeftSame(words[48 + run / 2], static_cast<int>(24 - 8 * (run % 2 * 2 + part)));
    return hn::Mul(d, hn::ConvertTo(Floats(), hn::ShiftRight<24>(hn::BitCast(Ints(), at_top))));
  }
  HWY_INLINE WordVector codes(size_t run, size_t j) const {
    const WordVector nibbles = low_bits(words[run / 4 * 16 + run % 2 * 8 + j], run % 4 / 2 * 4, 15);
    return hn::Or(nibbles, hn::ShiftLeft<4>(low_bits(words[32 + run / 4 * 8 + j], run % 4 * 2, 3)));
  }
};

}  // namespace tf::sdk::cpu::HWY_NAMESPACE::codes
HWY_AFTER_NAMESPACE();

#endif
