#include "sdk/contract/table.h"

#include <algorithm>
#include <cstring>

#include "sdk/formats/floats.h"
#ifdef TF_WITH_CUDA
#include "sdk/cuda/layout.h"
#endif

namespace tf::sdk::contract {
namespace {

// How a row lies, in values.
struct Spread {
  uint32_t zeros_end;
  uint32_t stride;
};

#ifdef TF_WITH_CUDA
Spread spread(const Tensor& tensor) {
  const uint32_t padded = cuda::padded(tensor.width);
  if (tensor.layout == Layout::kRows) return {padded, padded};
  if (tensor.layout == Layout::kOpenRows) return {tensor.width, padded};
  if (tensor.layout == Layout::kOperand) return {padded, cuda::Operand{nullptr, tensor.width}.stride()};
  return {tensor.width, tensor.width};
}

uint32_t place(Layout layout, uint32_t column) {
  return layout == Layout::kOperand ? cuda::Operand::place(column) : column;
}
#else
Spread spread(const Tensor& tensor) { return {tensor.width, tensor.width}; }
uint32_t place(Layout /*layout*/, uint32_t column) { return column; }
#endif

template <typename T>
void store(std::byte* bytes, size_t index, T value) {
  std::memcpy(bytes + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

Type Tensor::type() const {
  if (layout == Layout::kInts) return Type::kExact;
  return layout == Layout::kBf16 || layout == Layout::kOperand ? Type::kBF16 : Type::kF32;
}

size_t Tensor::row_bytes() const { return size_t{spread(*this).stride} * (type() == Type::kBF16 ? 2 : 4); }

void pack_row(const Tensor& tensor, std::span<const float> values, std::byte* bytes) {
  std::fill_n(bytes, tensor.row_bytes(), std::byte{0xFF});
  const Type type = tensor.type();
  const uint32_t end = spread(tensor).zeros_end;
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
  for (size_t column = values.size(), end = spread(tensor).zeros_end; column < end; ++column) {
    if (load(column) != 0) return false;
  }
  return true;
}

}  // namespace tf::sdk::contract
