// Stored weights to fp32, in SIMD. Included once for each instruction set, hence the toggling guard.
#if defined(TF_SDK_OPS_LINEAR_CPU_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TF_SDK_OPS_LINEAR_CPU_DECODE_INL_H
#undef TF_SDK_OPS_LINEAR_CPU_DECODE_INL_H
#else
#define TF_SDK_OPS_LINEAR_CPU_DECODE_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/ggml_blocks.h"
#include "sdk/formats/weights.h"
#include "sdk/ops/linear/cpu_tables.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using EightFloats = hn::CappedTag<float, 8>;

template <typename Stored>
HWY_INLINE auto load_as(const std::byte* data) {
  return hn::LoadU(hn::Rebind<Stored, Floats>(), reinterpret_cast<const Stored*>(data));
}

template <Format kFormat>
void decode_halves(const std::byte* data, size_t count, float* HWY_RESTRICT out) {
  const Floats d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    if constexpr (kFormat == Format::kF16) {
      hn::StoreU(hn::PromoteTo(d, load_as<hwy::float16_t>(data + 2 * i)), d, out + i);
    } else {
      const auto bits = hn::PromoteTo(hn::Rebind<uint32_t, Floats>(), load_as<uint16_t>(data + 2 * i));
      hn::StoreU(hn::BitCast(d, hn::ShiftLeft<16>(bits)), d, out + i);
    }
  }
  for (; i < count; ++i) {
    const auto bits = load_unaligned<uint16_t>(data + 2 * i);
    out[i] = kFormat == Format::kF16 ? f16_to_float(bits) : bf16_to_float(bits);
  }
}

HWY_INLINE void decode_q8(const std::byte* block, size_t count, float* HWY_RESTRICT out) {
  const Floats d;
  for (const float* end = out + count; out != end; block += kQ8BlockBytes, out += kQ8BlockValues) {
    const auto scale = hn::Set(d, f16_to_float(load_unaligned<uint16_t>(block)));
    TF_UNROLL
    for (size_t i = 0; i < kQ8BlockValues; i += hn::MaxLanes(d)) {
      const auto codes = hn::PromoteTo(hn::Rebind<int32_t, Floats>(), load_as<int8_t>(block + 2 + i));
      hn::StoreU(hn::Mul(scale, hn::ConvertTo(d, codes)), d, out + i);
    }
  }
}

HWY_INLINE void decode_iq2(const std::byte* block, size_t count, float* HWY_RESTRICT out) {
  const EightFloats d;
  for (const float* end = out + count; out != end; block += kIq2BlockBytes) {
    const float block_scale = f16_to_float(load_unaligned<uint16_t>(block));
    for (const std::byte* group = block + 2; group != block + kIq2BlockBytes; group += kIq2GroupBytes) {
      const auto word = load_unaligned<uint32_t>(group + 4);
      const auto scale = hn::Set(d, iq2_group_scale(block_scale, word));
      TF_UNROLL
      for (size_t run = 0; run < 4; ++run, out += 8) {
        const float* magnitudes = kIq2Runs[std::to_integer<size_t>(group[run])].data();
        const float* signs = kIq2SignBits[(word >> (7 * run)) & 127U].data();
        for (size_t i = 0; i < 8; i += hn::Lanes(d)) {
          hn::StoreU(hn::Xor(hn::Mul(scale, hn::LoadU(d, magnitudes + i)), hn::LoadU(d, signs + i)), d, out + i);
        }
      }
    }
  }
}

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

HWY_INLINE void decode_nvfp4(const std::byte* codes, const std::byte* scales, size_t count, float* HWY_RESTRICT out) {
  const EightFloats d;
  const hn::RebindToUnsigned<EightFloats> words;
  for (const float* end = out + count; out != end; ++scales) {
    const auto scale = hn::Set(d, kE4m3Values[std::to_integer<size_t>(*scales)]);
    TF_UNROLL
    for (size_t half = 0; half < 2; ++half, codes += 4, out += 8) {
      const auto word = hn::Set(words, load_unaligned<uint32_t>(codes));
      for (size_t i = 0; i < 8; i += hn::Lanes(d)) {
        hn::StoreU(hn::Mul(scale, e2m1_values(hn::Shl(word, hn::LoadU(words, &kNibbleToTop[i])))), d, out + i);
      }
    }
  }
}

HWY_INLINE void decode_gguf_nvfp4(const std::byte* block, size_t count, float* HWY_RESTRICT out) {
  const EightFloats d;
  const hn::RebindToUnsigned<EightFloats> words;
  for (const float* end = out + count; out != end; block += block_bytes(Format::kGgufNVFP4)) {
    for (size_t run = 0; run < 4; ++run, out += 16) {
      const auto scale = hn::Set(d, kGgufNvfp4Scales[std::to_integer<size_t>(block[run])]);
      const auto* bytes = reinterpret_cast<const uint8_t*>(block + 4 + 8 * run);
      for (size_t i = 0; i < 8; i += hn::Lanes(d)) {
        const auto pairs = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, EightFloats>(), bytes + i));
        hn::StoreU(hn::Mul(scale, e2m1_values(hn::ShiftLeft<28>(pairs))), d, out + i);
        hn::StoreU(hn::Mul(scale, e2m1_values(hn::ShiftLeft<24>(pairs))), d, out + 8 + i);
      }
    }
  }
}

HWY_INLINE void decode_fp8(const std::byte* data, size_t count, float* HWY_RESTRICT out) {
  const Floats d;
  const hn::RebindToUnsigned<Floats> words;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto codes = hn::ShiftLeft<24>(hn::PromoteTo(words, load_as<uint8_t>(data + i)));
    // As in e2m1_values; the NaN code comes out as 480.
    const auto fields = hn::And(hn::ShiftRight<4>(codes), hn::Set(words, 0x7FU << 20));
    const auto normal = hn::BitCast(d, hn::Add(fields, hn::BitCast(words, hn::Set(d, 0x1p-7F))));
    const auto magnitude = hn::Min(normal, hn::MulAdd(normal, hn::Set(d, 2.0F), hn::Set(d, -0x1p-6F)));
    const auto not_a_number = hn::VecFromMask(d, hn::Gt(normal, hn::Set(d, 448.0F)));
    hn::StoreU(hn::Or(hn::CopySignToAbs(magnitude, hn::BitCast(d, codes)), not_a_number), d, out + i);
  }
  for (; i < count; ++i) out[i] = kE4m3Values[std::to_integer<size_t>(data[i])];
}

HWY_INLINE void decode_iq4(const std::byte* block, size_t count, float* HWY_RESTRICT out) {
#if HWY_TARGET == HWY_SCALAR  // no vector there holds the table
  ggml::decode<ggml::IQ4_NL>(block, count, out);
#else
  const EightFloats d;
  const hn::Rebind<uint8_t, EightFloats> bytes;
  const hn::Rebind<int8_t, EightFloats> levels;
  const auto table = hn::LoadU(hn::Full128<int8_t>(), ggml::IQ4_NL::kLevels.data());
  for (const float* end = out + count; out != end; block += block_bytes(Format::kIQ4_NL), out += 32) {
    const auto scale = hn::Set(d, f16_to_float(load_unaligned<uint16_t>(block)));
    TF_UNROLL
    for (size_t i = 0; i < 32; i += hn::MaxLanes(d)) {
      const auto pairs = hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(block + 2 + i % 16));
      const auto codes = i < 16 ? hn::And(pairs, hn::Set(bytes, 15)) : hn::ShiftRight<4>(pairs);
      const auto level = hn::TableLookupBytes(table, hn::BitCast(levels, codes));
      const auto wide = hn::PromoteTo(hn::Rebind<int32_t, EightFloats>(), level);
      hn::StoreU(hn::Mul(scale, hn::ConvertTo(d, wide)), d, out + i);
    }
  }
#endif
}

// `count` values, whole blocks, without the matrix's scale(). `scales` is read for NVFP4 only.
HWY_INLINE void decode(Format format, const std::byte* data, const std::byte* scales, size_t count, float* out) {
  switch (format) {
    case Format::kF32:
      std::memcpy(out, data, count * sizeof(float));
      return;
    case Format::kF16:
      return decode_halves<Format::kF16>(data, count, out);
    case Format::kBF16:
      return decode_halves<Format::kBF16>(data, count, out);
    case Format::kQ8_0:
      return decode_q8(data, count, out);
    case Format::kIQ2_XXS:
      return decode_iq2(data, count, out);
    case Format::kNVFP4:
      return decode_nvfp4(data, scales, count, out);
    case Format::kFP8:
      return decode_fp8(data, count, out);
    case Format::kGgufNVFP4:
      return decode_gguf_nvfp4(data, count, out);
    case Format::kIQ4_NL:
      return decode_iq4(data, count, out);
    case Format::kQ4_0:
      return ggml::decode<ggml::Q4_0>(data, count, out);
    case Format::kQ5_0:
      return ggml::decode<ggml::Q5_0>(data, count, out);
    case Format::kQ4_K:
      return ggml::decode<ggml::Q4_K>(data, count, out);
    case Format::kQ5_K:
      return ggml::decode<ggml::Q5_K>(data, count, out);
    case Format::kQ6_K:
      return ggml::decode<ggml::Q6_K>(data, count, out);
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
