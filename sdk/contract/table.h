// A case's values on the host, and the guarded buffers that a kernel sees them in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sdk/contract/bound.h"
#include "sdk/cpu/row_span.h"

namespace tf::sdk::contract {

// [rows, width].
struct Table {
  Table() = default;
  Table(uint32_t rows, uint32_t width, float fill = 0) : rows(rows), width(width), values(size_t{rows} * width, fill) {}

  std::span<float> operator[](size_t row) { return {values.data() + row * width, width}; }
  std::span<const float> operator[](size_t row) const { return {values.data() + row * width, width}; }

  uint32_t rows = 0;
  uint32_t width = 0;
  std::vector<float> values;
};

// The last four are those of sdk/base/tensors.h; on the CPU they are kDense.
enum class Layout : uint8_t {
  kDense,     // fp32
  kBf16,      // bf16
  kInts,      // int32
  kRows,      // Rows, whose padding is given as zeros and must come back as zeros
  kOpenRows,  // Rows, whose padding is given as NaN and not looked at
  kOperand,   // Operand, padded as kRows
  kColumns,   // kOpenRows within a wider array, as Builder::project_together gives them
};

// A Table in the target's memory.
struct Tensor {
  void* data = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
  Layout layout = Layout::kDense;

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
  Type type() const;
  uint32_t stride() const;
  size_t row_bytes() const;

  // For CPU kernels.
  cpu::RowSpan cpu() const { return {as<float>(), rows, width, width}; }
  std::span<float> operator[](size_t row) const { return cpu()[row]; }
};

// One row to and from its row_bytes(). `unpack_row` says whether the padding is as the layout wants it.
void pack_row(const Tensor& tensor, std::span<const float> values, std::byte* bytes);
bool unpack_row(const Tensor& tensor, const std::byte* bytes, std::span<float> values);

}  // namespace tf::sdk::contract
