#include "sdk/cuda/kernel.cuh"
#include "sdk/drafters/lilicorr/candidates.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 1024;

// Sorts as candidates do, and is never 0.
using Rank = unsigned long long;
__device__ inline Rank rank_of(float logit, uint32_t id) { return Rank{sortable(fmaxf(logit, -INFINITY))} << 32 | ~id; }
__device__ inline uint32_t id_of(Rank rank) { return ~static_cast<uint32_t>(rank); }

// A block is one slot. Each thread holds the best of its own ids; when that is taken, the block finds it the next.
__global__ void __launch_bounds__(kThreads) top_candidates(TopCandidates op) {
  release_next_kernel();
  const uint32_t first_node = blockIdx.x * op.grid.candidates;
  const float* logits = op.logits.row(op.grid.block_row(first_node));
  const uint32_t vocab = op.logits.width;
  wait_for_inputs();

  Rank own = 0;
#pragma unroll 16
  for (uint32_t id = threadIdx.x; id < vocab; id += kThreads) own = max(own, rank_of(logits[id], id));
  uint32_t best = 0;
  uint32_t token = 0;  // thread k's is ranked k
  for (uint32_t rank = 0; rank < op.grid.candidates; ++rank) {
    const Rank taken = block_reduce(own, Larger{});
    if (rank == 0) best = id_of(taken);
    if (rank == threadIdx.x) token = id_of(taken);
    const uint32_t holder = id_of(taken) % kThreads;
    Rank next = 0;
    for (uint32_t id = holder + threadIdx.x * kThreads; id < vocab; id += kThreads * kThreads) {
      const Rank other = rank_of(logits[id], id);
      if (other < taken) next = max(next, other);
    }
    next = block_reduce(next, Larger{});
    if (threadIdx.x == holder) own = next;
  }

  const float top = logits[best];
  float total = 0;
#pragma unroll 16
  for (uint32_t id = threadIdx.x; id < vocab; id += kThreads) total += __expf(logits[id] - top);
  const float log_total = logf(block_reduce(total, Add{}));

  for (uint32_t rank = 0; rank < op.grid.candidates; ++rank) clear_padding(op.features, first_node + rank);
  if (threadIdx.x >= op.grid.candidates) return;
  const uint32_t node = first_node + threadIdx.x;
  const float log_prob = logits[token] - top - log_total;
  float features[kCandidateFeatures];
  candidate_features(log_prob, -log_total, threadIdx.x, op.grid.candidates, op.gain, op.bias, features);
  op.tokens[node] = static_cast<int32_t>(token);
  op.log_probs[node] = log_prob;
#pragma unroll
  for (uint32_t i = 0; i < kCandidateFeatures; ++i) op.features.row(node)[Operand::place(i)] = to_bf16(features[i]);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const TopCandidates& op) {
  launch<top_candidates, kThreads>(queue, pass.rows / op.grid.candidates, op);
}

}  // namespace tf::sdk::cuda
