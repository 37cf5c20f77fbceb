// Weights as the CUDA kernels read them: still quantized, but in tensor-core order.
//
// A matrix is padded to multiples of 128 both ways and cut into tiles of 16 rows, and a tile into chunks of 128
// columns. In a chunk, thread 4g + t of a warp unpacks rows 2g and 2g + 1 at columns 32t to 32t + 31, and finds them in
// 16-byte loads that are adjacent across the warp. The policies in cuda/ give each format's bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/base/tensors.h"
#include "sdk/formats/weights.h"

namespace tf::sdk {

inline constexpr uint32_t kTileRows = 16;
// Changes whenever the packed bytes do.
inline constexpr const char* kPackedLayoutId = "tiles-16x128/4";

// Plain floats of any width are rounded to bf16.
constexpr Format packed_format(Format stored) {
  if (stored == Format::kGgufNVFP4) return Format::kNVFP4;
  return stored == Format::kF32 || stored == Format::kF16 ? Format::kBF16 : stored;
}

// chunk_bytes() of the formats that the fused kernel takes. It asks at run time, where each further case costs.
TF_HOST_DEVICE constexpr uint32_t fused_chunk_bytes(Format packed) {
  switch (packed) {
    case Format::kQ8_0:
      return 2176;
    case Format::kFP8:
      return 2048;
    case Format::kQ6_K:
      return 1696;
    case Format::kQ5_K:
      return 1472;
    case Format::kQ5_0:
      return 1408;
    case Format::kQ4_K:
      return 1216;
    case Format::kNVFP4:
    case Format::kQ4_0:
    case Format::kIQ4_NL:
      return 1152;
    case Format::kIQ2_XXS:
      return 528;
    default:
      return 4096;
  }
}

TF_HOST_DEVICE constexpr uint32_t chunk_bytes(Format packed) {
  switch (packed) {
    case Format::kBlockFP8:
      return 2112;
    case Format::kQ5_1:
      return 1536;
    case Format::kQ4_1:
      return 1280;
    case Format::kIQ4_XS:
      return 1120;
    case Format::kMXFP4:
      return 1088;
    case Format::kQ3_K:
    case Format::kIQ3_S:
      return 928;
    case Format::kIQ3_XXS:
      return 800;
    case Format::kQ2_K:
      return 704;
    case Format::kIQ2_S:
      return 672;
    case Format::kIQ2_XS:
      return 608;
    case Format::kIQ1_M:
      return 480;
    case Format::kIQ1_S:
      return 416;
    default:
      return fused_chunk_bytes(packed);
  }
}

// One matrix, or a stack of experts' matrices of one shape, as the target's GEMM reads it.
struct PackedMatrix {
  const std::byte* data = nullptr;
  const float* scales = nullptr;  // [matrices]: Matrix::scale()
  Format format = Format::kBF16;
  uint32_t rows = 0;
  uint32_t cols = 0;
  const Matrix* stored = nullptr;  // [matrices]: the CPU reads these in place, and has no `data` and no `scales`

  TF_HOST_DEVICE uint32_t tiles() const { return padded(rows) / kTileRows; }
  TF_HOST_DEVICE uint32_t chunks() const { return padded(cols) / kChunk; }
  TF_HOST_DEVICE size_t tile_bytes() const { return size_t{chunks()} * chunk_bytes(format); }
  TF_HOST_DEVICE size_t matrix_bytes() const { return tiles() * tile_bytes(); }
};

namespace cuda {

struct Queue;

// Rows in the checkpoint's layout, in device memory.
struct StoredRows {
  const std::byte* data = nullptr;
  const std::byte* block_scales = nullptr;  // as take_rows() leaves them
  Format format = Format::kBF16;
  uint32_t rows = 0;
  uint32_t cols = 0;
  uint32_t row_bytes = 0;
};

// Writes `tiles` tiles; rows past the stored ones are zero.
void repack(const Queue& queue, const StoredRows& stored, uint32_t tiles, std::byte* packed);

}  // namespace cuda
}  // namespace tf::sdk
