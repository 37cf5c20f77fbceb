#include "sdk/ops/linear/cpu_stretches.h"

#include <algorithm>

#include "sdk/cpu/simd.h"
#include "sdk/formats/ggml_groups.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/linear/cpu_stretches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sdk/ops/linear/cpu_floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

using Quads [[gnu::vector_size(ggml::kGroupValues)]] = uint32_t;

// Codes are unpacked this many at a time: a vector that is loaded straight after its parts were stored has to wait.
constexpr size_t kUnpacked = 256;

// Turns codes into their levels, as signed bytes.
template <Format kFormat>
HWY_INLINE void to_levels(uint8_t* codes, size_t count) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (ggml::HasLevels<ggml::Grouped<kFormat>>) {
    const hn::Full128<uint8_t> d;
    const auto levels = hn::LoadU(d, reinterpret_cast<const uint8_t*>(ggml::Grouped<kFormat>::kLevels.data()));
    for (size_t i = 0; i < count; i += 16)
      hn::Store(hn::TableLookupBytes(levels, hn::Load(d, codes + i)), d, codes + i);
    return;
  }
#endif
  for (size_t i = 0; i < count; ++i) codes[i] = static_cast<uint8_t>(ggml::level_of<kFormat>(codes[i]));
}

template <Format kFormat>
HWY_NOINLINE HWY_FLATTEN void decode_groups(const std::byte* data, size_t count, float* HWY_RESTRICT out) {
  const hn::CappedTag<float, 16> d;
  alignas(64) uint8_t codes[kUnpacked];
  ggml::Line lines[kUnpacked / 16];
  for (size_t first = 0; first < count; first += kUnpacked) {
    const size_t size = std::min(kUnpacked, count - first);
    ggml::unpack<kFormat, Quads>(data + row_bytes(kFormat, first), size, codes, lines);
    to_levels<kFormat>(codes, size);
    for (size_t half = 0; half < size / 16; ++half) {
      const auto step = hn::Set(d, lines[half].step);
      const auto offset = hn::Set(d, lines[half].offset);
      TF_UNROLL
      for (size_t i = 0; i < 16; i += hn::MaxLanes(d)) {
        const auto levels =
            hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), load_as<int8_t, decltype(d)>(codes + 16 * half + i));
        hn::StoreU(hn::MulAdd(hn::ConvertTo(d, levels), step, offset), d, out + first + 16 * half + i);
      }
    }
  }
}

void decode_scaled_fp8(const std::byte* data, size_t count, float scale, float* HWY_RESTRICT out) {
  const Floats d;
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::Mul(PlainReader<Format::kFP8>(data + i, nullptr).at(0, 0), hn::Set(d, scale)), d, out + i);
  }
  for (; i < count; ++i) out[i] = e4m3_to_float(std::to_integer<uint8_t>(data[i])) * scale;
}

using GroupDecoder = void (*)(const std::byte*, size_t, float*);

void decode_any(const Matrix& weight, size_t row, size_t col, size_t count, float* out) {
  const std::byte* data = weight.data + row_bytes(weight.format, row * weight.cols + col);
  if (is_grouped(weight.format)) {
    GroupDecoder decode = nullptr;
    ggml::with_grouped(weight.format, [&]<Format kFormat>() { decode = decode_groups<kFormat>; });
    return decode(data, count, out);
  }
  for (size_t first = 0; first < count; first += kFp8BlockSize) {
    const float scale = weight.block_scale(static_cast<uint32_t>(row), static_cast<uint32_t>(col + first));
    decode_scaled_fp8(data + first, std::min<size_t>(kFp8BlockSize, count - first), scale, out + first);
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(decode_any);

void decode_stretch(const Matrix& weight, size_t row, size_t col, size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(decode_any)(weight, row, col, count, out);
}

}  // namespace tf::sdk::cpu
#endif
