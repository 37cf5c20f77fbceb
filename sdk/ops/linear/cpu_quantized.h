// The CPU's GEMM for ggml's integer formats: the weights' codes meet 16-bit activations in exact integer sums.
#pragma once

#include <cstdint>

#include "sdk/cpu/row_span.h"
#include "sdk/formats/weights.h"

namespace tf::sdk::cpu {

constexpr bool sums_integers(Format format) {
  return format == Format::kQ8_0 || format == Format::kQ4_0 || format == Format::kQ5_0 || format == Format::kQ4_K ||
         format == Format::kQ5_K || format == Format::kQ6_K;
}

// Neighbouring activations of a row, as multiples of a power of two that gives the largest 15 bits and a sign.
struct QuantizedRun {
  static constexpr size_t kValues = 32;

  int16_t codes[kValues];  // of each four, the middle two have changed places
  float unit;              // NaN if a value is not finite
  int32_t sums[2];         // of each half's codes
};

// [runs, stride]: a GEMM reads one run of every row before it reads the next.
struct QuantizedRows {
  QuantizedRun* data = nullptr;
  size_t count = 0;
  size_t stride = 0;

  QuantizedRows slice(size_t first, size_t rows) const { return {data + first, rows, stride}; }
};

// `values` is whole runs.
void quantize(std::span<const float> values, QuantizedRows to, size_t row);

// As cpu.h's, for a format that sums_integers(). Threads that share a GEMM can quantize its rows once this way.
void linear(const Matrix& weight, Range outputs, QuantizedRows x, RowSpan y);

}  // namespace tf::sdk::cpu
