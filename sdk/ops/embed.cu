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
    auto* output = reinterpret_cast<float4*>(op.output.row(row) + chunk * kChunk + quarter * 32);
    const auto widened = [&](uint32_t low, uint32_t high) {
      return make_float4(__uint_as_float(low << 16) * scale, __uint_as_float(low & 0xFFFF0000U) * scale,
                         __uint_as_float(high << 16) * scale, __uint_as_float(high & 0xFFFF0000U) * scale);
    };
#pragma unroll
    for (int run = 0; run < 4; ++run) {
      const uint4 even = typename Weights::Row(share, 0, table).run(run);
      const uint4 odd = typename Weights::Row(share, 1, table).run(run);
      const uint4 pairs = token % 2 == 0 ? even : odd;
      if (!is_real) continue;
      output[2 * run] = widened(pairs.x, pairs.y);
      output[2 * run + 1] = widened(pairs.z, pairs.w);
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
