#include "sdk/cuda/kernel.cuh"
#include "sdk/drafters/lilicorr/walk.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = kMaxCandidates * 32;

// A block is one lane, and a warp one rank of candidate.
__global__ void __launch_bounds__(kThreads) walk_slots(Walk op, const Batch* batch) {
  __shared__ float merits[kMaxDraftDepth][kMaxCandidates];
  if (blockIdx.x >= batch->run_count) return;
  const BatchRun run = batch->runs[blockIdx.x];
  const uint32_t rank = threadIdx.x / 32;
  wait_for_inputs();

  const float* from = op.start.row(run.first_row);
  for (uint32_t slot = 0; slot < op.grid.slots; ++slot) {
    const uint32_t first = blockIdx.x * op.grid.nodes() + slot * op.grid.candidates;
    if (rank < op.grid.candidates) {
      const float* to = op.in.row(first + rank);
      const int32_t token = op.tokens[first + rank];
      float dot = 0;
      float from_squares = 0;
      float to_squares = 0;
      constexpr uint32_t kAtOnce = 32;  // loads in flight, of each
      for (uint32_t column = threadIdx.x % 32; column < op.in.width; column += 32 * kAtOnce) {
        float2 pairs[kAtOnce];
#pragma unroll
        for (uint32_t i = 0; i < kAtOnce; ++i) {
          pairs[i] = column + 32 * i < op.in.width ? make_float2(from[column + 32 * i], to[column + 32 * i]) : float2{};
        }
#pragma unroll
        for (const float2 pair : pairs) {
          dot = fmaf(pair.x, pair.y, dot);
          from_squares = fmaf(pair.x, pair.x, from_squares);
          to_squares = fmaf(pair.y, pair.y, to_squares);
        }
      }
      const auto length = [&](float squares) { return fmaxf(sqrtf(warp_reduce(squares, Add{})), op.least_length); };
      const float score = op.scale * warp_reduce(dot, Add{}) / (length(from_squares) * length(to_squares));
      if (threadIdx.x % 32 == 0) {
        op.scores[first + rank] = score;
        merits[slot][rank] = walk_merit(score, run, slot, token);
      }
    }
    __syncthreads();

    uint32_t chosen = first;
    float best = -INFINITY;
    for (uint32_t i = 0; i < op.grid.candidates; ++i) {
      if (!(merits[slot][i] > best)) continue;
      best = merits[slot][i];
      chosen = first + i;
    }
    if (threadIdx.x == 0) op.paths[blockIdx.x * op.grid.slots + slot] = op.tokens[chosen];
    from = op.out.row(chosen);
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Walk& op) {
  launch<walk_slots, kThreads>(queue, pass.runs, op, pass.batch);
}

}  // namespace tf::sdk::cuda
