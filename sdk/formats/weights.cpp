#include "sdk/formats/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "sdk/error.h"
#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/ggml_blocks.h"
#include "sdk/formats/ggml_groups.h"
#include "sdk/formats/iq2_grid.h"

namespace tf::sdk {
namespace {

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

void decode_nvfp4(const std::byte* codes, const std::byte* block_scales, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t code = (std::to_integer<uint32_t>(codes[i / 2]) >> (4 * (i % 2))) & 15U;
    const float block_scale = e4m3_to_float(std::to_integer<uint8_t>(block_scales[i / kNvfp4BlockValues]));
    out[i] = kE2m1Values[code] * block_scale;
  }
}

void decode_fp8(const std::byte* data, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) out[i] = e4m3_to_float(std::to_integer<uint8_t>(data[i]));
}

void decode_block_fp8(const Matrix& matrix, uint32_t row, const std::byte* data, float* out) {
  decode_fp8(data, matrix.cols, out);
  for (uint32_t first = 0; first < matrix.cols; first += kFp8BlockSize) {
    const float scale = matrix.block_scale(row, first);
    for (uint32_t i = first; i < std::min(first + kFp8BlockSize, matrix.cols); ++i) out[i] *= scale;
  }
}

template <Format kFormat>
void decode_grouped(const std::byte* block, size_t count, float* out) {
  constexpr size_t kValues = block_values(kFormat);
  std::array<uint8_t, kValues> codes{};
  std::array<ggml::Line, kValues / 16> lines{};
  for (const float* end = out + count; out != end; block += block_bytes(kFormat)) {
    ggml::unpack<kFormat>(block, kValues, codes.data(), lines.data());
    for (size_t i = 0; i < kValues; ++i) {
      *out++ = lines[i / 16].step * static_cast<float>(ggml::level_of<kFormat>(codes[i])) + lines[i / 16].offset;
    }
  }
}

float plain_value(Format format, const std::byte* data) {
  float value = 0;
  decode_plain(format, data, 1, &value);
  return value;
}

// Where Matrix::scales_of_rows() begins and ends.
std::pair<size_t, size_t> scale_bytes(const Matrix& matrix, uint32_t first, uint32_t count) {
  const ScaleBlocks& blocks = matrix.scale_blocks;
  const size_t stride = row_bytes(matrix.scale_format, divide_up(matrix.cols, blocks.cols));
  const uint32_t row = blocks.first_row + first;
  return {row / blocks.rows * stride, divide_up(row + count, blocks.rows) * stride};
}

void decode_unscaled(const Matrix& matrix, uint32_t row, float* out) {
  const size_t count = matrix.cols;
  if (matrix.column_stride > 0) {
    std::vector<std::byte> gathered(row_bytes(matrix.format, count));
    copy_rows(matrix, row, 1, gathered.data());
    return decode_plain(matrix.format, gathered.data(), count, out);
  }
  const std::byte* data = matrix.data + row * row_bytes(matrix.format, count);
  switch (matrix.format) {
    case Format::kF32:
    case Format::kF16:
    case Format::kBF16:
      return decode_plain(matrix.format, data, count, out);
    case Format::kQ8_0:
      return decode_q8(data, count, out);
    case Format::kIQ2_XXS:
      return decode_iq2(data, count, out);
    case Format::kNVFP4:
      return decode_nvfp4(data, matrix.block_scales + row * (count / kNvfp4BlockValues), count, out);
    case Format::kFP8:
      return decode_fp8(data, count, out);
    case Format::kGgufNVFP4:
      return ggml::decode<ggml::NVFP4>(data, count, out);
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
    case Format::kIQ4_NL:
      return ggml::decode<ggml::IQ4_NL>(data, count, out);
    case Format::kBlockFP8:
      return decode_block_fp8(matrix, row, data, out);
    default:
      return ggml::with_grouped(matrix.format, [&]<Format kFormat>() { decode_grouped<kFormat>(data, count, out); });
  }
}

}  // namespace

float Matrix::scale() const {
  if (tensor_scale == nullptr) return 1;
  const float stored = plain_value(scale_format, tensor_scale);
  return scale_divides ? 1 / stored : stored;
}

std::span<const std::byte> Matrix::scales_of_rows(uint32_t first, uint32_t count) const {
  const auto [begin, end] = scale_bytes(*this, first, count);
  return {block_scales + begin, end - begin};
}

float Matrix::block_scale(uint32_t row, uint32_t col) const {
  return plain_value(scale_format, scales_of_rows(row, 1).data() + row_bytes(scale_format, col / scale_blocks.cols));
}

size_t Matrix::stored_bytes() const {
  const size_t values = rows * row_bytes(format, cols);
  if (format == Format::kBlockFP8) {
    const auto [begin, end] = scale_bytes(*this, 0, rows);
    return values + end - begin;
  }
  if (format == Format::kNVFP4) return values + size_t{rows} * (cols / kNvfp4BlockValues) + block_bytes(scale_format);
  return tensor_scale != nullptr ? values + block_bytes(scale_format) : values;
}

void decode_row(const Matrix& matrix, uint32_t row, float* out) {
  decode_unscaled(matrix, row, out);
  if (matrix.tensor_scale == nullptr) return;
  const float scale = matrix.scale();
  for (size_t i = 0; i < matrix.cols; ++i) out[i] *= scale;
}

Matrix Matrix::slice_rows(uint32_t first, uint32_t count) const {
  Matrix part = *this;
  part.name += "[" + std::to_string(first) + ":" + std::to_string(uint64_t{first} + count) + "]";
  if (uint64_t{first} + count > rows) throw Error(TF_BAD_CHECKPOINT, part.name + " reaches past the matrix's rows");
  part.rows = count;
  if (data != nullptr) part.data += first * row_bytes(format, column_stride > 0 ? 1 : cols);
  if (format == Format::kBlockFP8) {
    part.scale_blocks.first_row += first;
  } else if (block_scales != nullptr) {
    part.block_scales += size_t{first} * (cols / kNvfp4BlockValues);
  }
  return part;
}

Matrix Matrix::transposed() const {
  if (column_stride > 0) throw Error(TF_UNSUPPORTED, name + " is transposed already");
  if (!is_plain(format)) {
    throw Error(TF_UNSUPPORTED, name + " is " + format_name(format) + ", but only F32, F16 and BF16 can be transposed");
  }
  Matrix turned = *this;
  turned.name += ".T";
  turned.column_stride = cols;
  std::swap(turned.rows, turned.cols);
  return turned;
}

void copy_rows(const Matrix& matrix, size_t first, size_t count, std::byte* out) {
  const size_t bytes = row_bytes(matrix.format, matrix.cols);
  if (matrix.column_stride == 0) {
    std::memcpy(out, matrix.data + first * bytes, count * bytes);
    return;
  }
  const size_t value_bytes = block_bytes(matrix.format);
  for (size_t row = first; row < first + count; ++row) {
    for (size_t col = 0; col < matrix.cols; ++col, out += value_bytes) {
      std::memcpy(out, matrix.data + (col * matrix.column_stride + row) * value_bytes, value_bytes);
    }
  }
}

Vector Vector::slice(uint32_t first, uint32_t count) const {
  if (uint64_t{first} + count > size) throw Error(TF_BAD_CHECKPOINT, "a slice reaches past the vector's values");
  Vector part = *this;
  part.size = count;
  if (data != nullptr) part.data += row_bytes(format, first);
  return part;
}

std::vector<float> Vector::values() const {
  std::vector<float> out(size);
  decode_plain(format, data, size, out.data());
  for (float& value : out) value = (stored_as_negated_exp ? std::log(-value) : value) + offset;
  return out;
}

}  // namespace tf::sdk
