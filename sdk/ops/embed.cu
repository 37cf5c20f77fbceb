#include "sdk/formats/packed.cuh"
#include "sdk/ops/embed.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;

// Four threads hold one row of a chunk.
template <typename Weights>
__global__ void __launch_bounds__(kThreads) embed_tokens(Embed op, const Batch* batch) {
  __shared__ typename Weights::Table table;
  release_next_kernel();
  table.fill();
  wait_for_inputs();
  const uint32_t row = blockIdx.x;
  const uint32_t token = op.tokens != nullptr ? op.tokens[row] : row < batch->rows ? batch->tokens[row] : 0;
  const std::byte* tile = op.table.data + size_t{token / kTileRows} * op.table.chunks() * Weights::kBytes;
  const float scale = op.table.scales[0] * Weights::kUnit;
  const uint32_t quarter = threadIdx.x % 4;
  // Unpacking may take the whole warp.
  for (uint32_t first = 0; first < op.table.chunks(); first += kThreads / 4) {
    const bool is_real = first + threadIdx.x / 4 < op.table.chunks();
    const uint32_t chunk = is_real ? first + threadIdx.x / 4 : 0;
    const auto share = load_share<Weights>(tile, chunk, token % kTileRows / 2 * 4 + quarter);
    auto* output = reinterpret_cast<float2*>(op.output.row(row) + chunk * kChunk + quarter * 32);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint32_t even = word(typename Weights::Row(share, 0, table).run(i / 4), i % 4);
      const uint32_t odd = word(typename Weights::Row(share, 1, table).run(i / 4), i % 4);
      const uint32_t pair = token % 2 == 0 ? even : odd;
      if (is_real)
        output[i] = make_float2(__uint_as_float(pair << 16) * scale, __uint_as_float(pair & 0xFFFF0000U) * scale);
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Embed& op) {
  with_policy(op.table.format, [&]<typename Weights>(Weights) {
    launch<embed_tokens<Weights>, kThreads>(queue, pass.rows, op, pass.batch);
  });
}

}  // namespace tf::sdk::cuda
