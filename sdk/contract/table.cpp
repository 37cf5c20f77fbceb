#include "sdk/contract/table.h"

#include <algorithm>
#include <cstring>

#include "sdk/base/tensors.h"
#include "sdk/formats/floats.h"

namespace tf::sdk::contract {
namespace {

// Where the zeros that pad a row end.
uint32_t zeros_end(const Tensor& tensor) {
  return tensor.layout == Layout::kOpenRows || tensor.layout == Layout::kColumns ? tensor.width : tensor.stride();
}

uint32_t place(Layout layout, uint32_t column) { return layout == Layout::kOperand ? Operand::place(column) : column; }

template <typename T>
void store(std::byte* bytes, size_t index, T value) {
  std::memcpy(bytes + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

Type Tensor::type() const {
  if (layout == Layout::kInts) return Type::kExact;
  return layout == Layout::kBf16 || layout == Layout::kOperand ? Type::kBF16 : Type::kF32;
}

uint32_t Tensor::stride() const {
  if (layout == Layout::kColumns) return padded(width) + kChunk;
  return layout >= Layout::kRows ? padded(width) : width;
}

size_t Tensor::row_bytes() const { return size_t{stride()} * (type() == Type::kBF16 ? 2 : 4); }

void pack_row(const Tensor& tensor, std::span<const float> values, std::byte* bytes) {
  std::fill_n(bytes, tensor.row_bytes(), std::byte{0xFF});
  const Type type = tensor.type();
  const uint32_t end = zeros_end(tensor);
  for (uint32_t column = 0; column < end; ++column) {
    const float value = column < values.size() ? values[column] : 0;
    if (type == Type::kBF16) {
      store(bytes, place(tensor.layout, column), float_to_bf16(value));
    } else if (type == Type::kExact) {
      store(bytes, column, static_cast<int32_t>(value));
    } else {
      store(bytes, column, value);
    }
  }
}

bool unpack_row(const Tensor& tensor, const std::byte* bytes, std::span<float> values) {
  const Type type = tensor.type();
  const auto load = [&](size_t column) {
    if (type == Type::kBF16) return bf16_to_float(load_unaligned<uint16_t>(bytes + 2 * place(tensor.layout, column)));
    if (type == Type::kExact) return static_cast<float>(load_unaligned<int32_t>(bytes + 4 * column));
    return load_unaligned<float>(bytes + 4 * column);
  };
  for (size_t column = 0; column < values.size(); ++column) values[column] = load(column);
  for (size_t column = values.size(), end = zeros_end(tensor); column < end; ++column) {
    if (load(column) != 0) return false;
  }
  return true;
}

}  // namespace tf::sdk::contract
