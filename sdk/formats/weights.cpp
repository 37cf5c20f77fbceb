#include "sdk/formats/weights.h"

#include <array>

#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/iq2_grid.h"

namespace tf::sdk {
namespace {

struct Layout {
  const char* name;
  uint32_t block_values;
  uint32_t block_bytes;
};

// In the order of Format.
constexpr std::array<Layout, 6> kLayouts = {{
    {"F32", 1, 4},
    {"F16", 1, 2},
    {"BF16", 1, 2},
    {"Q8_0", kQ8BlockValues, kQ8BlockBytes},
    {"IQ2_XXS", kIq2BlockValues, kIq2BlockBytes},
    {"NVFP4", kNvfp4BlockValues, kNvfp4BlockBytes},
}};

const Layout& layout(Format format) { return kLayouts[static_cast<size_t>(format)]; }

void decode_plain(Format format, const std::byte* data, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) {
    if (format == Format::kF32) {
      out[i] = load_unaligned<float>(data + 4 * i);
    } else {
      const auto bits = load_unaligned<uint16_t>(data + 2 * i);
      out[i] = format == Format::kF16 ? f16_to_float(bits) : bf16_to_float(bits);
    }
  }
}

void decode_q8(const std::byte* block, size_t count, float* out) {
  for (const float* end = out + count; out != end; block += kQ8BlockBytes) {
    const float scale = f16_to_float(load_unaligned<uint16_t>(block));
    for (size_t i = 0; i < kQ8BlockValues; ++i) {
      *out++ = scale * static_cast<float>(load_unaligned<int8_t>(block + 2 + i));
    }
  }
}

void decode_iq2(const std::byte* block, size_t count, float* out) {
  for (const float* end = out + count; out != end; block += kIq2BlockBytes) {
    const float block_scale = f16_to_float(load_unaligned<uint16_t>(block));
    for (const std::byte* group = block + 2; group != block + kIq2BlockBytes; group += kIq2GroupBytes) {
      const auto word = load_unaligned<uint32_t>(group + 4);
      const float scale = iq2_group_scale(block_scale, word);
      for (uint32_t run = 0; run < 4; ++run) {
        const uint32_t signs = iq2_signs((word >> (7 * run)) & 127U);
        for (uint32_t i = 0; i < 8; ++i) {
          const float value = scale * static_cast<float>(iq2_magnitude(std::to_integer<uint32_t>(group[run]), i));
          *out++ = ((signs >> i) & 1U) != 0 ? -value : value;
        }
      }
    }
  }
}

void decode_nvfp4(const std::byte* codes, const std::byte* block_scales, float tensor_scale, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t code = (std::to_integer<uint32_t>(codes[i / 2]) >> (4 * (i % 2))) & 15U;
    const float block_scale = e4m3_to_float(std::to_integer<uint8_t>(block_scales[i / kNvfp4BlockValues]));
    out[i] = kE2m1Values[code] * block_scale * tensor_scale;
  }
}

}  // namespace

const char* format_name(Format format) { return layout(format).name; }

uint32_t block_values(Format format) { return layout(format).block_values; }

size_t row_bytes(Format format, size_t cols) { return cols / block_values(format) * layout(format).block_bytes; }

float Matrix::scale() const { return tensor_scale != nullptr ? load_unaligned<float>(tensor_scale) : 1.0F; }

size_t Matrix::stored_bytes() const {
  const size_t values = rows * row_bytes(format, cols);
  return format == Format::kNVFP4 ? values + size_t{rows} * (cols / kNvfp4BlockValues) + sizeof(float) : values;
}

void decode_row(const Matrix& matrix, uint32_t row, float* out) {
  const std::byte* data = matrix.data + row * row_bytes(matrix.format, matrix.cols);
  switch (matrix.format) {
    case Format::kQ8_0:
      return decode_q8(data, matrix.cols, out);
    case Format::kIQ2_XXS:
      return decode_iq2(data, matrix.cols, out);
    case Format::kNVFP4:
      return decode_nvfp4(data, matrix.block_scales + size_t{row} * (matrix.cols / kNvfp4BlockValues), matrix.scale(),
                          matrix.cols, out);
    default:
      return decode_plain(matrix.format, data, matrix.cols, out);
  }
}

std::vector<float> Vector::values() const {
  std::vector<float> out(size);
  decode_plain(format, data, size, out.data());
  return out;
}

}  // namespace tf::sdk
