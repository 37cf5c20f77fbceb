// Weights as the checkpoint stores them. These are views: planning never reads through their pointers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace tf::sdk {

enum class Format : uint8_t { kF32, kF16, kBF16, kQ8_0, kIQ2_XXS, kNVFP4 };

// "F32", "F16", "BF16", "Q8_0", "IQ2_XXS", "NVFP4".
const char* format_name(Format format);
// A row's length is a multiple of this; 1 for the plain formats.
uint32_t block_values(Format format);
// Bytes of `Matrix::data` that a row of `cols` values takes.
size_t row_bytes(Format format, size_t cols);

// [rows, cols], blocks along cols. No pointer is promised to be aligned.
struct Matrix {
  std::string name;  // the module, for messages
  Format format = Format::kBF16;
  uint32_t rows = 0;
  uint32_t cols = 0;
  const std::byte* data = nullptr;
  const std::byte* block_scales = nullptr;  // NVFP4: E4M3 [rows, cols / 16]
  const std::byte* tensor_scale = nullptr;  // NVFP4: one F32

  // The factor on the whole matrix; 1 when it has none.
  float scale() const;
  // What the checkpoint spends on it, block scales included.
  size_t stored_bytes() const;
};

// Row `row`'s values, scale() included, into out[cols].
void decode_row(const Matrix& matrix, uint32_t row, float* out);

// A small F32, F16 or BF16 tensor, flattened. An absent one has size 0.
struct Vector {
  Format format = Format::kF32;
  uint32_t size = 0;
  const std::byte* data = nullptr;

  std::vector<float> values() const;
};

}  // namespace tf::sdk
