// Weights as the checkpoint stores them. These are views: planning never reads through their pointers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "sdk/formats/blocks.h"

namespace tf::sdk {

enum class Format : uint8_t {
  kF32,
  kF16,
  kBF16,
  kQ8_0,
  kIQ2_XXS,
  kNVFP4,      // as safetensors hold it: codes, block_scales and a tensor_scale
  kFP8,        // E4M3, with a tensor_scale
  kGgufNVFP4,  // the scales inside the blocks; the tensor_scale is optional
  kQ4_0,
  kQ5_0,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kIQ4_NL,
  kBlockFP8,  // E4M3, with block_scales for each row or each block
  // From here on they are defined in ggml_groups.h.
  kQ4_1,
  kQ5_1,
  kQ2_K,
  kQ3_K,
  kIQ4_XS,
  kMXFP4,
  kIQ1_S,
  kIQ1_M,
  kIQ2_XS,
  kIQ2_S,
  kIQ3_XXS,
  kIQ3_S,
};

inline constexpr auto kAllFormats = [] {
  std::array<Format, static_cast<size_t>(Format::kIQ3_S) + 1> formats{};
  for (size_t i = 0; i < formats.size(); ++i) formats[i] = static_cast<Format>(i);
  return formats;
}();

struct FormatLayout {
  const char* name;
  uint32_t block_values;
  uint32_t block_bytes;
};

// In the order of Format.
inline constexpr std::array<FormatLayout, kAllFormats.size()> kFormatLayouts = {{
    {"F32", 1, 4},
    {"F16", 1, 2},
    {"BF16", 1, 2},
    {"Q8_0", kQ8BlockValues, kQ8BlockBytes},
    {"IQ2_XXS", kIq2BlockValues, kIq2BlockBytes},
    {"NVFP4", kNvfp4BlockValues, kNvfp4BlockBytes},
    {"FP8", 1, 1},
    {"GGUF_NVFP4", 64, 36},
    {"Q4_0", 32, 18},
    {"Q5_0", 32, 22},
    {"Q4_K", 256, 144},
    {"Q5_K", 256, 176},
    {"Q6_K", 256, 210},
    {"IQ4_NL", 32, 18},
    {"BLOCK_FP8", 1, 1},
    {"Q4_1", 32, 20},
    {"Q5_1", 32, 24},
    {"Q2_K", 256, 84},
    {"Q3_K", 256, 110},
    {"IQ4_XS", 256, 136},
    {"MXFP4", 32, 17},
    {"IQ1_S", 256, 50},
    {"IQ1_M", 256, 56},
    {"IQ2_XS", 256, 74},
    {"IQ2_S", 256, 82},
    {"IQ3_XXS", 256, 98},
    {"IQ3_S", 256, 110},
}};

constexpr const char* format_name(Format format) { return kFormatLayouts[static_cast<size_t>(format)].name; }
// A row's length is a multiple of this.
constexpr uint32_t block_values(Format format) { return kFormatLayouts[static_cast<size_t>(format)].block_values; }
constexpr uint32_t block_bytes(Format format) { return kFormatLayouts[static_cast<size_t>(format)].block_bytes; }
// Bytes of `Matrix::data` that a row of `cols` values takes.
constexpr size_t row_bytes(Format format, size_t cols) { return cols / block_values(format) * block_bytes(format); }
// F32, F16 or BF16.
constexpr bool is_plain(Format format) { return format <= Format::kBF16; }
constexpr bool is_grouped(Format format) { return format >= Format::kQ4_1; }

// Which of a BLOCK_FP8 matrix's weights share a scale. The last blocks may be cut short.
struct ScaleBlocks {
  uint32_t rows = 1;
  uint32_t cols = kFp8BlockSize;  // a multiple of kFp8BlockSize
  uint32_t first_row = 0;         // set by slice_rows(): the matrix's place among the rows that the scales cover
};

// [rows, cols], blocks along cols. No pointer is promised to be aligned.
struct Matrix {
  std::string name;  // the module: for messages, and what tells one matrix from another
  Format format = Format::kBF16;
  uint32_t rows = 0;
  uint32_t cols = 0;
  const std::byte* data = nullptr;
  const std::byte* block_scales = nullptr;  // NVFP4: E4M3 [rows, cols / 16]. BLOCK_FP8: one for each block
  const std::byte* tensor_scale = nullptr;  // one value: NVFP4, FP8, and any GGUF tensor that has a .scale
  uint32_t column_stride = 0;               // set by transposed(): `data` is then [cols, column_stride]
  Format scale_format = Format::kF32;       // of tensor_scale, and of BLOCK_FP8's block_scales
  bool scale_divides = false;               // tensor_scale is the reciprocal of scale()
  ScaleBlocks scale_blocks{};

  // The factor on the whole matrix; 1 when it has none.
  float scale() const;
  // BLOCK_FP8: the stored scales of the blocks that rows [first, first + count) touch, and the scale of one weight.
  std::span<const std::byte> scales_of_rows(uint32_t first, uint32_t count) const;
  float block_scale(uint32_t row, uint32_t col) const;
  // What the checkpoint spends on it, block scales included.
  size_t stored_bytes() const;
  // Rows [first, first + count), such as the keys' part of a fused projection.
  Matrix slice_rows(uint32_t first, uint32_t count) const;
  // For F32, F16 or BF16 that is stored [inputs, outputs], as GPT-2's is. It stays a view until the model is loaded.
  Matrix transposed() const;
};

// `data`'s bytes of rows [first, first + count), one row after another even if the matrix is transposed.
void copy_rows(const Matrix& matrix, size_t first, size_t count, std::byte* out);
// Row `row`'s values, scale() included, into out[cols].
void decode_row(const Matrix& matrix, uint32_t row, float* out);

// A small F32, F16 or BF16 tensor, flattened. An absent one has size 0.
struct Vector {
  Format format = Format::kF32;
  uint32_t size = 0;
  const std::byte* data = nullptr;
  bool stored_as_negated_exp = false;  // `data` holds -exp(value), as a GGUF does for Mamba's A_log
  float offset = 0;                    // added to each value: 1 for a norm that stores its gain less one

  std::vector<float> values() const;
  // Values [first, first + count), such as the keys' part of a fused bias.
  Vector slice(uint32_t first, uint32_t count) const;
};

}  // namespace tf::sdk
