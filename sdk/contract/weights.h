// Random weights in any format of the SDK, for the cases of kernels that read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sdk/contract/trial.h"
#include "sdk/formats/packed.h"

namespace tf::sdk::contract {

// `count` matrices of one shape. In the sums gate every block is the same, and holds small multiples of a power of two.
class Weights {
 public:
  // Kept from one trial to the next. On CUDA they are repacked into guarded inputs of the trial.
  static const Weights& of(Trial& trial, Format format, uint32_t count, uint32_t rows, uint32_t cols);

  const Matrix& matrix(uint32_t index = 0) const { return matrices_[index]; }
  // A row before its matrix's scale(). CUDA kernels round it to bf16.
  void unscaled_row(uint32_t index, uint32_t row, bool as_bf16, std::span<float> out) const;
  // For the trial's target.
  PackedMatrix packed() const;

 private:
  Weights(Trial& trial, Format format, uint32_t count, uint32_t rows, uint32_t cols);
  void repack(Trial& trial);

  // Of the matrix's codes, which its block scales follow.
  size_t offset(uint32_t index) const { return index * matrix_bytes_; }
  size_t code_bytes() const { return rows_ * row_bytes(format_, cols_); }
  // Odd, as a checkpoint's may be.
  std::byte* stored() const { return bytes_.get() + 1; }

  Format format_;
  uint32_t rows_;
  uint32_t cols_;
  size_t matrix_bytes_;
  std::unique_ptr<std::byte[]> bytes_;
  std::vector<float> scales_;
  std::vector<Matrix> matrices_;
  std::shared_ptr<Buffer> packed_;
  std::shared_ptr<Buffer> packed_scales_;
};

// The least multiple of the format's block that is not under `cols`.
constexpr uint32_t whole_blocks(Format format, uint32_t cols) {
  return (cols + block_values(format) - 1) / block_values(format) * block_values(format);
}

}  // namespace tf::sdk::contract
