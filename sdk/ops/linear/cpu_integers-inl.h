// Readers of ggml's integer blocks, whose layouts are in sdk/formats/. cpu_floats-inl.h says what a reader is.
// Each gives the very values that decode_row does, but for the sign of a zero.
#if defined(TF_SDK_OPS_LINEAR_CPU_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_SDK_OPS_LINEAR_CPU_INTEGERS_INL_H
#undef TF_SDK_OPS_LINEAR_CPU_INTEGERS_INL_H
#else
#define TF_SDK_OPS_LINEAR_CPU_INTEGERS_INL_H
#endif

#include <hwy/highway.h>

#include "sdk/formats/ggml_blocks.h"
#include "sdk/ops/linear/cpu_floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

using RunBytes = hn::CappedTag<uint8_t, kRun>;

// An F16 in every lane.
template <typename Tag>
HWY_INLINE auto spread_half(Tag d, const std::byte* data) {
  const auto bits = load_unaligned<uint16_t>(data);
#if HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128  // they cannot convert one
  return hn::Set(d, f16_to_float(bits));
#else
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), hn::Set(hn::Rebind<uint16_t, Tag>(), bits)));
#endif
}

template <typename Tag>
HWY_INLINE auto codes_as_floats(Tag d, const void* codes) {
  return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Tag>(), load_as<int8_t, Tag>(codes)));
}

// Of the 16 bytes where byte j holds value j and j + 16.
template <typename Tag>
HWY_INLINE auto nibbles_at(const std::byte* bytes, size_t i) {
  const auto pairs = load_bytes<Tag>(bytes + i % 16);
  return i < 16 ? hn::And(pairs, hn::Set(hn::RebindToUnsigned<Tag>(), 15)) : hn::ShiftRight<4>(pairs);
}

HWY_INLINE auto load_run_bytes(const std::byte* data) { return load_as<uint8_t, RunBytes>(data); }

// The bits of `mask` in each byte, after bit kFrom has moved to kTo. None of them may come from outside its byte.
template <int kFrom, int kTo>
HWY_INLINE auto moved_bits(hn::Vec<RunBytes> bytes, uint8_t mask) {
  const RunBytes d;
#if HWY_TARGET == HWY_SCALAR
  const RunBytes shifted;
#else
  const hn::Repartition<uint16_t, RunBytes> shifted;  // x86 has no shift of bytes
#endif
  const auto bits = hn::BitCast(shifted, bytes);
  if constexpr (kFrom > kTo) {
    return hn::And(hn::BitCast(d, hn::ShiftRight<kFrom - kTo>(bits)), hn::Set(d, mask));
  } else {
    return hn::And(hn::BitCast(d, hn::ShiftLeft<kTo - kFrom>(bits)), hn::Set(d, mask));
  }
}

struct Q8Reader {
  static constexpr Format kFormat = Format::kQ8_0;
  static constexpr size_t kValues = kQ8BlockValues;
  const std::byte* codes;
  hn::Vec<Floats> scale;

  HWY_INLINE Q8Reader(const std::byte* block, const std::byte* /*scale*/)
      : codes(block + 2), scale(spread_half(Floats(), block)) {}
  HWY_INLINE auto at(size_t /*run*/, size_t i) const { return hn::Mul(scale, codes_as_floats(Floats(), codes + i)); }
};

// Q4_0 and Q5_0. A code is added to the bits of kCodeCarrier, which spares converting it.
template <Format kSmall>
struct SmallCodeReader {
  static constexpr Format kFormat = kSmall;
  static constexpr size_t kValues = block_values(kFormat);
  const std::byte* block;
  hn::Vec<EightFloats> scale;
  hn::Vec<EightFloats> carried;

  HWY_INLINE SmallCodeReader(const std::byte* data, const std::byte* /*scale*/)
      : block(data),
        scale(spread_half(EightFloats(), data)),
        carried(hn::Mul(scale, hn::Set(EightFloats(), kCodeCarrier))) {}
  HWY_INLINE auto at(size_t /*run*/, size_t i) const {
    const EightFloats d;
    const hn::RebindToUnsigned<EightFloats> words;
    const auto nibbles = nibbles_at<EightFloats>(block + block_bytes(kFormat) - 16, i);
    const auto rest = kFormat == Format::kQ4_0
                          ? hn::Set(words, kCodeCarrierBits - 8)
                          : hn::Load(words, &kCarriedFifthBits[std::to_integer<size_t>(block[2 + i / 8])][i % 8]);
    const auto carriers = hn::BitCast(d, hn::Add(nibbles, rest));
#if HWY_NATIVE_FMA
    return hn::MulSub(carriers, scale, carried);
#else
    return hn::Mul(hn::Sub(carriers, hn::Set(d, kCodeCarrier)), scale);
#endif
  }
};

struct Iq4Reader {
  static constexpr Format kFormat = Format::kIQ4_NL;
  static constexpr size_t kValues = block_values(kFormat);
  hn::Vec<Floats> scale;
  int8_t levels[kValues];

  HWY_INLINE Iq4Reader(const std::byte* block, const std::byte* /*scale*/) : scale(spread_half(Floats(), block)) {
#if HWY_TARGET == HWY_SCALAR  // no vector there holds the table
    for (size_t i = 0; i < kValues; ++i)
      levels[i] = ggml::IQ4_NL::kLevels[hn::GetLane(nibbles_at<Floats>(block + 2, i))];
#else
    const hn::Full128<int8_t> d;
    const hn::Full128<uint8_t> bytes;
    const auto table = hn::LoadU(d, ggml::IQ4_NL::kLevels.data());
    const auto pairs = hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(block + 2));
    hn::StoreU(hn::TableLookupBytes(table, hn::BitCast(d, hn::And(pairs, hn::Set(bytes, 15)))), d, levels);
    hn::StoreU(hn::TableLookupBytes(table, hn::BitCast(d, hn::ShiftRight<4>(pairs))), d, levels + 16);
#endif
  }
  HWY_INLINE auto at(size_t /*run*/, size_t i) const { return hn::Mul(scale, codes_as_floats(Floats(), levels + i)); }
};

// out[i] = the F16 at `factor` * codes[i].
template <size_t kCount>
HWY_INLINE void scale_codes(const std::byte* factor, const void* codes, float* out) {
  const EightFloats d;
  TF_UNROLL
  for (size_t i = 0; i < kCount; i += hn::MaxLanes(d)) {
    hn::StoreU(hn::Mul(spread_half(d, factor), codes_as_floats(d, static_cast<const int8_t*>(codes) + i)), d, out + i);
  }
}

// Q4_K and Q5_K. Like Q6_K they are first unpacked to bytes, of which a vector holds four times as many.
template <Format kK>
struct KReader {
  static constexpr Format kFormat = kK;
  static constexpr size_t kValues = block_values(kFormat);
  alignas(kRun) uint8_t codes[kValues];
  float steps[kValues / kRun];
  float offsets[kValues / kRun];

  HWY_INLINE KReader(const std::byte* block, const std::byte* /*scale*/) {
    const auto last = load_unaligned<uint32_t>(block + 12);
    const uint64_t scales = six_bit_fields(load_unaligned<uint32_t>(block + 4), last);
    const uint64_t minimums = six_bit_fields(load_unaligned<uint32_t>(block + 8), last >> 4);
    scale_codes<kValues / kRun>(block, &scales, steps);
    scale_codes<kValues / kRun>(block + 2, &minimums, offsets);
    for (size_t i = 0; i < kRun; i += hn::Lanes(RunBytes())) unpack<0>(block + i, codes + i);
  }
  HWY_INLINE auto at(size_t run, size_t i) const {
    const Floats d;
    return hn::MulSub(hn::Set(d, steps[run]), codes_as_floats(d, codes + kRun * run + i), hn::Set(d, offsets[run]));
  }

 private:
  // A byte for each run.
  static HWY_INLINE uint64_t six_bit_fields(uint32_t first_four, uint32_t low_nibbles) {
    const uint64_t last_four = (low_nibbles & 0x0F0F0F0FU) | ((first_four >> 2) & 0x30303030U);
    return (first_four & 0x3F3F3F3FU) | (last_four << 32);
  }

  template <int kIndex>
  static HWY_INLINE void unpack(const std::byte* block, uint8_t* out) {
    const auto nibbles = load_run_bytes(block + block_bytes(kFormat) - kValues / 2 + kRun * (kIndex / 2));
    auto run = moved_bits<4 * (kIndex % 2), 0>(nibbles, 15);
    if constexpr (kFormat == Format::kQ5_K) run = hn::Or(run, moved_bits<kIndex, 4>(load_run_bytes(block + 16), 16));
    hn::Store(run, RunBytes(), out + kRun * kIndex);
    if constexpr (kIndex < 7) unpack<kIndex + 1>(block, out);
  }
};

struct Q6Reader {
  static constexpr Format kFormat = Format::kQ6_K;
  static constexpr size_t kValues = block_values(kFormat);
  alignas(kRun) uint8_t codes[kValues];
  float steps[kValues / 16];

  HWY_INLINE Q6Reader(const std::byte* block, const std::byte* /*scale*/) {
    scale_codes<kValues / 16>(block + 208, block + 192, steps);
    for (size_t i = 0; i < kRun; i += hn::Lanes(RunBytes())) unpack<0>(block + i, codes + i);
  }
  HWY_INLINE auto at(size_t run, size_t i) const {
    return hn::Mul(hn::Set(Floats(), steps[2 * run + i / 16]), codes_as_floats(Floats(), codes + kRun * run + i));
  }

 private:
  template <int kIndex>
  static HWY_INLINE void unpack(const std::byte* block, uint8_t* out) {
    const RunBytes d;
    constexpr size_t kHalf = kIndex / 4;
    const auto low = moved_bits<kIndex % 4 / 2 * 4, 0>(load_run_bytes(block + kRun * (2 * kHalf + kIndex % 2)), 15);
    const auto high = moved_bits<kIndex % 4 * 2, 4>(load_run_bytes(block + 128 + kRun * kHalf), 48);
    hn::Store(hn::Sub(hn::Or(low, high), hn::Set(d, 32)), d, out + kRun * kIndex);
    if constexpr (kIndex < 7) unpack<kIndex + 1>(block, out);
  }
};

struct Iq2Reader {
  static constexpr Format kFormat = Format::kIQ2_XXS;
  static constexpr size_t kValues = kIq2BlockValues;
  const std::byte* groups;
  float scales[kValues / kRun];

  HWY_INLINE Iq2Reader(const std::byte* block, const std::byte* /*scale*/) : groups(block + 2) {
    const float block_scale = hn::GetLane(spread_half(EightFloats(), block));
    for (size_t run = 0; run < kValues / kRun; ++run) scales[run] = iq2_group_scale(block_scale, signs_and_scale(run));
  }
  HWY_INLINE auto at(size_t run, size_t i) const {
    const EightFloats d;
    const float* magnitudes = &kIq2Runs[std::to_integer<size_t>(groups[run * kIq2GroupBytes + i / 8])][i % 8];
    const float* signs = &kIq2SignBits[(signs_and_scale(run) >> (7 * (i / 8))) & 127U][i % 8];
    return hn::Xor(hn::Mul(hn::Set(d, scales[run]), hn::LoadU(d, magnitudes)), hn::LoadU(d, signs));
  }

 private:
  HWY_INLINE uint32_t signs_and_scale(size_t run) const {
    return load_unaligned<uint32_t>(groups + run * kIq2GroupBytes + 4);
  }
};

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
