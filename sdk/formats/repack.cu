#include "sdk/formats/packed.cuh"

namespace tf::sdk::cuda {
namespace {

// A block writes one chunk of one tile; each of its two warps one row of every Share.
template <typename Weights>
__global__ void repack_tiles(StoredRows stored, std::byte* packed) {
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t tile = blockIdx.x;
  const uint32_t chunk = blockIdx.y;
  Weights::pack_row(stored, {tile * kTileRows + lane / 4 * 2 + threadIdx.x / 32, chunk * kChunk + lane % 4 * 32,
                             packed + size_t{tile} * gridDim.y * Weights::kBytes, chunk, lane});
}

}  // namespace

void repack(const Queue& queue, const StoredRows& stored, uint32_t tiles, std::byte* packed) {
  with_policy(stored.format, [&]<typename Weights>(Weights) {
    launch<repack_tiles<Weights>, 64>(queue, dim3(tiles, divide_up(stored.cols, kChunk)), stored, packed);
  });
}

}  // namespace tf::sdk::cuda
