#pragma once

#include "sdk/cpu/row_span.h"
#include "sdk/formats/weights.h"

namespace tf::sdk::cpu {

// Threads do best to share out a matrix in runs of this many rows.
inline constexpr size_t kLinearPanelRows = 32;

// Columns `outputs` of y = x * weight^T. x: [rows, weight.cols]; y: [rows, weight.rows].
// A value's bits depend only on its own row of x and of the weight. For some formats each call first quantizes x;
// see cpu_quantized.h.
void linear(const Matrix& weight, Range outputs, RowSpan x, RowSpan y);

// The instruction set that the kernels run on this machine: "AVX2", "NEON", ...
const char* simd_name();

}  // namespace tf::sdk::cpu
