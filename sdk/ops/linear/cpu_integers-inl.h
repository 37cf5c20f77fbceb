// Readers of ggml's blocks whose codes index a table, as laid out in sdk/formats/. cpu_floats-inl.h says what one is.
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
