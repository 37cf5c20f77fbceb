#pragma once

#include <cstddef>
#include <span>

namespace tf::sdk::cpu {

// A view of fp32 activations, [count, width].
struct RowSpan {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = 0;

  std::span<float> operator[](size_t row) const { return {data + row * stride, width}; }
  RowSpan slice(size_t first, size_t rows) const { return {data + first * stride, rows, width, stride}; }
  RowSpan columns(size_t first, size_t columns) const { return {data + first, count, columns, stride}; }
};

// [begin, end): the part of an op's work that one thread does.
struct Range {
  size_t begin = 0;
  size_t end = 0;
};

}  // namespace tf::sdk::cpu
