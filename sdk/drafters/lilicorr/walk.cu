// Scoring every link at once takes less time than scoring the walk's own, one slot after another.
#include "sdk/cuda/kernel.cuh"
#include "sdk/drafters/lilicorr/walk.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kLinkThreads = kMaxCandidates * 32;
constexpr uint32_t kWalkThreads = divide_up(kMaxNodes, 32) * 32;

// A block is one node of one lane, and a warp one rank of the slot before.
__global__ void __launch_bounds__(kLinkThreads) score_links(Walk op, const Batch* batch) {
  release_next_kernel();
  const uint32_t rank = threadIdx.x / 32;
  if (blockIdx.y >= batch->run_count || rank >= op.grid.candidates) return;
  const uint32_t node = blockIdx.y * op.grid.nodes() + blockIdx.x;
  const float* to = op.in.row(node);
  const float* from = blockIdx.x < op.grid.candidates
                          ? op.start.row(batch->runs[blockIdx.y].first_row)
                          : op.out.row((node / op.grid.candidates - 1) * op.grid.candidates + rank);
  wait_for_inputs();

  float dot = 0;
  float from_squares = 0;
  float to_squares = 0;
  constexpr uint32_t kAtOnce = 32;  // loads in flight, of each
  for (uint32_t column = threadIdx.x % 32; column < op.in.width; column += 32 * kAtOnce) {
    float2 pairs[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t at = min(column + 32 * i, op.in.width - 1);
      pairs[i] = {from[at], to[at]};
    }
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const float2 pair = column + 32 * i < op.in.width ? pairs[i] : float2{};
      dot = fmaf(pair.x, pair.y, dot);
      from_squares = fmaf(pair.x, pair.x, from_squares);
      to_squares = fmaf(pair.y, pair.y, to_squares);
    }
  }
  const auto length = [&](float squares) { return fmaxf(sqrtf(warp_reduce(squares, Add{})), op.least_length); };
  const float score = op.scale * warp_reduce(dot, Add{}) / (length(from_squares) * length(to_squares));
  if (threadIdx.x % 32 == 0) op.links[node * kMaxCandidates + rank] = score;
}

// A block is one lane, and a thread one node.
__global__ void __launch_bounds__(kWalkThreads) walk_slots(Walk op, const Batch* batch) {
  __shared__ float links[kMaxNodes][kMaxCandidates];
  __shared__ float merits[kMaxNodes];
  if (blockIdx.x >= batch->run_count) return;
  const BatchRun run = batch->runs[blockIdx.x];
  const uint32_t count = op.grid.candidates;
  const bool is_real = threadIdx.x < op.grid.nodes();
  const uint32_t own_slot = threadIdx.x / count;
  const uint32_t node = blockIdx.x * op.grid.nodes() + (is_real ? threadIdx.x : 0);
  wait_for_inputs();

  const int32_t token = op.tokens[node];
#pragma unroll
  for (uint32_t i = 0; i < kMaxCandidates; ++i) {
    if (is_real) links[threadIdx.x][i] = op.links[node * kMaxCandidates + min(i, count - 1)];
  }
  const float noise = walk_noise(run, own_slot, token);
  uint32_t chosen = 0;
  for (uint32_t slot = 0; slot < op.grid.slots; ++slot) {
    if (slot == own_slot) merits[threadIdx.x] = (op.scores[node] = links[threadIdx.x][chosen]) + noise;
    __syncthreads();
    chosen = 0;
    float best = -INFINITY;
    for (uint32_t i = 0; i < count; ++i) {
      if (!(merits[slot * count + i] > best)) continue;
      best = merits[slot * count + i];
      chosen = i;
    }
    if (threadIdx.x == slot * count + chosen) op.paths[blockIdx.x * op.grid.slots + slot] = token;
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Walk& op) {
  launch<score_links, kLinkThreads>(queue, dim3(op.grid.nodes(), pass.runs), op, pass.batch);
  launch<walk_slots, kWalkThreads>(queue, pass.runs, op, pass.batch);
}

}  // namespace tf::sdk::cuda
