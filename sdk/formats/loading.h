// Reading weights out of the checkpoint, once, at load.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "abi/device.h"
#include "sdk/formats/weights.h"

namespace tf::sdk {

// For weights that go to a GPU, which may share its memory with the page cache: `stored` will not be read again.
void release_stored(const tf_device& device, std::span<const std::byte> stored);
inline void release_stored(const tf_device& device, const Vector& vector) {
  release_stored(device, {vector.data, row_bytes(vector.format, vector.size)});
}

// Copies rows [first, first + count) to `to`, their block scales after them, and releases them. BLOCK_FP8's scales
// become an F32 for each kFp8BlockSize columns of each row. Throws as refuse_nan_codes does. Returns the bytes read.
size_t take_rows(const tf_device& device, const Matrix& matrix, uint32_t first, uint32_t count, std::byte* to);
// What take_rows writes for each row.
size_t taken_row_bytes(const Matrix& matrix);
// Matrix::scale(), which it releases.
float take_scale(const tf_device& device, const Matrix& matrix);

// Throws TF_BAD_CHECKPOINT if an FP8 weight or an NVFP4 block scale is E4M3's NaN. A GEMM has no time to look for that
// code, and would read it as 480.
void refuse_nan_codes(const Matrix& matrix);

}  // namespace tf::sdk
