// Readers of the floating-point formats. Included once for each instruction set, hence the toggling guard.
//
// A reader turns kValues stored weights into fp32 vectors, without the matrix's scale(). It is made from their bytes
// and, for NVFP4, their block scale. `at(run, i)` gives a vector, or eight lanes of one, from value kRun * run + i on.
#if defined(TF_SDK_OPS_LINEAR_CPU_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_SDK_OPS_LINEAR_CPU_FLOATS_INL_H
#undef TF_SDK_OPS_LINEAR_CPU_FLOATS_INL_H
#else
#define TF_SDK_OPS_LINEAR_CPU_FLOATS_INL_H
#endif

#include <hwy/highway.h>

#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/weights.h"
#include "sdk/ops/linear/cpu_tables.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using EightFloats = hn::CappedTag<float, 8>;

constexpr size_t kLanes = hn::MaxLanes(Floats());
constexpr size_t kRun = 32;

template <typename Stored, typename Tag = Floats>
HWY_INLINE auto load_as(const void* data) {
  return hn::LoadU(hn::Rebind<Stored, Tag>(), static_cast<const Stored*>(data));
}

// A byte to each lane.
template <typename Tag>
HWY_INLINE auto load_bytes(const std::byte* data) {
  return hn::PromoteTo(hn::RebindToUnsigned<Tag>(), load_as<uint8_t, Tag>(data));
}

template <Format kPlain>
struct PlainReader {
  static constexpr Format kFormat = kPlain;
  static constexpr size_t kValues = kLanes;
  const std::byte* data;

  HWY_INLINE PlainReader(const std::byte* values, const std::byte* /*scale*/) : data(values) {}
  HWY_INLINE auto at(size_t /*run*/, size_t /*i*/) const {
    const Floats d;
    const hn::RebindToUnsigned<Floats> words;
    if constexpr (kFormat == Format::kF32) {
      return load_as<float>(data);
    } else if constexpr (kFormat == Format::kF16) {
      return hn::PromoteTo(d, load_as<hwy::float16_t>(data));
    } else if constexpr (kFormat == Format::kBF16) {
      return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, load_as<uint16_t>(data))));
    } else {
      const auto codes = hn::ShiftLeft<24>(load_bytes<Floats>(data));
      // As in e2m1_values; the NaN code comes out as 480.
      const auto fields = hn::And(hn::ShiftRight<4>(codes), hn::Set(words, 0x7FU << 20));
      const auto normal = hn::BitCast(d, hn::Add(fields, hn::BitCast(words, hn::Set(d, 0x1p-7F))));
      const auto magnitude = hn::Min(normal, hn::MulAdd(normal, hn::Set(d, 2.0F), hn::Set(d, -0x1p-6F)));
      const auto not_a_number = hn::VecFromMask(d, hn::Gt(normal, hn::Set(d, 448.0F)));
      return hn::Or(hn::CopySignToAbs(magnitude, hn::BitCast(d, codes)), not_a_number);
    }
  }
};

// `codes` has an E2M1 code in the top four bits of each lane.
HWY_INLINE auto e2m1_values(hn::Vec<hn::RebindToUnsigned<EightFloats>> codes) {
  const EightFloats d;
  const hn::RebindToUnsigned<EightFloats> words;
  // Read as if all were normal numbers, magnitudes 0 and 0.5 come out as 0.5 and 0.75; min(v, 2v - 1) mends those two.
  const auto fields = hn::And(hn::ShiftRight<6>(codes), hn::Set(words, 7U << 22));
  const auto normal = hn::BitCast(d, hn::Add(fields, hn::BitCast(words, hn::Set(d, 0.5F))));
  const auto magnitude = hn::Min(normal, hn::MulAdd(normal, hn::Set(d, 2.0F), hn::Set(d, -1.0F)));
  return hn::CopySignToAbs(magnitude, hn::BitCast(d, codes));
}

struct Nvfp4Reader {
  static constexpr Format kFormat = Format::kNVFP4;
  static constexpr size_t kValues = kNvfp4BlockValues;
  const std::byte* codes;
  float scale;

  HWY_INLINE Nvfp4Reader(const std::byte* block, const std::byte* block_scale)
      : codes(block), scale(kE4m3Values[std::to_integer<size_t>(*block_scale)]) {}
  HWY_INLINE auto at(size_t /*run*/, size_t i) const {
    const hn::RebindToUnsigned<EightFloats> words;
    const auto word = hn::Set(words, load_unaligned<uint32_t>(codes + i / 8 * 4));
    return hn::Mul(hn::Set(EightFloats(), scale), e2m1_values(hn::Shl(word, hn::LoadU(words, &kNibbleToTop[i % 8]))));
  }
};

struct GgufNvfp4Reader {
  static constexpr Format kFormat = Format::kGgufNVFP4;
  static constexpr size_t kValues = block_values(kFormat);
  const std::byte* block;

  HWY_INLINE GgufNvfp4Reader(const std::byte* data, const std::byte* /*scale*/) : block(data) {}
  HWY_INLINE auto at(size_t run, size_t i) const {
    const size_t sixteen = 2 * run + i / 16;
    const auto pairs = load_bytes<EightFloats>(block + 4 + 8 * sixteen + i % 8);
    const auto scale = hn::Set(EightFloats(), kGgufNvfp4Scales[std::to_integer<size_t>(block[sixteen])]);
    return hn::Mul(scale, e2m1_values(i % 16 < 8 ? hn::ShiftLeft<28>(pairs) : hn::ShiftLeft<24>(pairs)));
  }
};

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
