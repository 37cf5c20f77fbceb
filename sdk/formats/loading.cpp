#include "sdk/formats/loading.h"

#include <array>
#include <cstring>
#include <vector>

#include "sdk/base/tensors.h"
#include "sdk/error.h"
#include "sdk/formats/floats.h"

namespace tf::sdk {
namespace {

void take(const tf_device& device, std::span<const std::byte> stored, void* to) {
  if (stored.empty()) return;
  if (TF_HAS(&device, tf_device, read_weights) && device.read_weights != nullptr) {
    tf_error error{TF_ERROR_SIZE, {}};
    const tf_status status = device.read_weights(&device, stored.data(), stored.size(), to, &error);
    if (status != TF_OK) throw Error(status, error.message);
  } else {
    std::memcpy(to, stored.data(), stored.size());
  }
  release_stored(device, stored);
}

std::span<const std::byte> codes_of(const Matrix& matrix) {
  return {matrix.data, matrix.rows * row_bytes(matrix.format, matrix.cols)};
}

std::span<const std::byte> block_scales_of(const Matrix& matrix) {
  if (matrix.format == Format::kBlockFP8) return matrix.scales_of_rows(0, matrix.rows);
  if (matrix.block_scales == nullptr) return {};
  return {matrix.block_scales, size_t{matrix.rows} * (matrix.cols / kNvfp4BlockValues)};
}

void take_spread_scales(const tf_device& device, Matrix rows, std::byte* to) {
  std::vector<std::byte> stored(block_scales_of(rows).size());
  take(device, block_scales_of(rows), stored.data());
  rows.block_scales = stored.data();
  rows.scale_blocks.first_row %= rows.scale_blocks.rows;
  for (uint32_t row = 0; row < rows.rows; ++row) {
    for (uint32_t col = 0; col < rows.cols; col += kFp8BlockSize, to += sizeof(float)) {
      const float scale = rows.block_scale(row, col);
      std::memcpy(to, &scale, sizeof(scale));
    }
  }
}

// In the file, each column's values for these rows are one stretch.
void take_transposed(const tf_device& device, Matrix rows, std::byte* to) {
  const size_t stretch = row_bytes(rows.format, rows.rows);
  std::vector<std::byte> columns(stretch * rows.cols);
  for (size_t col = 0; col < rows.cols; ++col) {
    take(device, {rows.data + col * row_bytes(rows.format, rows.column_stride), stretch}, &columns[col * stretch]);
  }
  rows.data = columns.data();
  rows.column_stride = rows.rows;
  copy_rows(rows, 0, rows.rows, to);
}

// Eight codes at a time: adding 1 to a code's low seven bits carries only if they are all set.
bool has_nan(std::span<const std::byte> codes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t carries = 0;
  size_t at = 0;
  for (; at + 8 <= codes.size(); at += 8) carries |= (load_unaligned<uint64_t>(&codes[at]) & 0x7F * kOnes) + kOnes;
  for (; at < codes.size(); ++at) carries |= (std::to_integer<uint64_t>(codes[at]) & 0x7F) + 1;
  return (carries & 0x80 * kOnes) != 0;
}

}  // namespace

void release_stored(const tf_device& device, std::span<const std::byte> stored) {
  if (stored.empty() || !TF_HAS(&device, tf_device, release_weights) || device.release_weights == nullptr) return;
  device.release_weights(&device, stored.data(), stored.size());
}

size_t take_rows(const tf_device& device, const Matrix& matrix, uint32_t first, uint32_t count, std::byte* to) {
  Matrix rows = matrix.slice_rows(first, count);
  const std::span codes = codes_of(rows);
  const std::span scales = block_scales_of(rows);
  if (matrix.column_stride > 0 && count > 0) {
    take_transposed(device, rows, to);
  } else {
    take(device, codes, to);
  }
  if (matrix.format == Format::kBlockFP8) {
    take_spread_scales(device, rows, to + codes.size());
  } else {
    take(device, scales, to + codes.size());
  }
  rows.name = matrix.name;
  rows.data = to;
  if (!scales.empty()) rows.block_scales = to + codes.size();
  refuse_nan_codes(rows);
  return codes.size() + scales.size();
}

size_t taken_row_bytes(const Matrix& matrix) {
  const size_t codes = row_bytes(matrix.format, matrix.cols);
  if (matrix.format == Format::kBlockFP8) return codes + divide_up(matrix.cols, kFp8BlockSize) * sizeof(float);
  return matrix.format == Format::kNVFP4 ? codes + matrix.cols / kNvfp4BlockValues : codes;
}

float take_scale(const tf_device& device, const Matrix& matrix) {
  if (matrix.tensor_scale == nullptr) return 1;
  std::array<std::byte, sizeof(float)> stored{};
  take(device, {matrix.tensor_scale, block_bytes(matrix.scale_format)}, stored.data());
  Matrix taken = matrix;
  taken.tensor_scale = stored.data();
  return taken.scale();
}

void refuse_nan_codes(const Matrix& matrix) {
  const bool is_fp8 = matrix.format == Format::kFP8 || matrix.format == Format::kBlockFP8;
  if (!has_nan(is_fp8 ? codes_of(matrix) : block_scales_of(matrix))) return;
  throw Error(TF_BAD_CHECKPOINT, matrix.name + " has a NaN among its " +
                                     (is_fp8 ? "FP8 weights" : "NVFP4 block scales") + ": the checkpoint is damaged");
}

}  // namespace tf::sdk
