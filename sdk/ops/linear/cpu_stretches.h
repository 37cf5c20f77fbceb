// The CPU's decoding of the formats that have no reader of their own: BLOCK_FP8, and those of ggml_groups.h.
#pragma once

#include <cstddef>

#include "sdk/formats/weights.h"

namespace tf::sdk::cpu {

constexpr bool is_decoded_in_stretches(Format format) { return format == Format::kBlockFP8 || is_grouped(format); }

// The `count` values of a row from `col` on, without the matrix's scale(). `col` is a multiple of 256.
void decode_stretch(const Matrix& weight, size_t row, size_t col, size_t count, float* out);

}  // namespace tf::sdk::cpu
