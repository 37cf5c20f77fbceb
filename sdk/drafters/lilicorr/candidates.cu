#include "sdk/drafters/lilicorr/candidates.h"
#include "sdk/ops/sample/rank.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 1024;

// NaN ranks as minus infinity.
__device__ inline Rank rank_at(const float* logits, uint32_t id) { return rank_of(fmaxf(logits[id], -INFINITY), id); }

// Calls use(logit, id) for this thread's ids in order. It has every kThreads-th.
template <typename Use>
__device__ inline void for_each_own(const float* logits, uint32_t vocab, Use use) {
  constexpr uint32_t kAtOnce = 32;
  for (uint32_t first = threadIdx.x; first < vocab; first += kAtOnce * kThreads) {
    float loaded[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i)
      loaded[i] = first + i * kThreads < vocab ? logits[first + i * kThreads] : -INFINITY;
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) use(loaded[i], first + i * kThreads);
  }
}

// A block is one slot. Each thread holds the best of its own ids; when that is taken, the block finds it the next.
__global__ void __launch_bounds__(kThreads) top_candidates(TopCandidates op) {
  release_next_kernel();
  const uint32_t first_node = blockIdx.x * op.grid.candidates;
  const float* logits = op.logits.row(op.grid.block_row(first_node));
  const uint32_t vocab = op.logits.width;
  wait_for_inputs();

  float largest = -INFINITY;
  uint32_t largest_id = threadIdx.x;
  for_each_own(logits, vocab, [&](float logit, uint32_t id) {
    largest_id = logit > largest ? id : largest_id;
    largest = fmaxf(largest, logit);
  });
  Rank own = threadIdx.x < vocab ? rank_of(largest, largest_id) : 0;
  uint32_t best = 0;
  uint32_t token = 0;  // thread k's is ranked k
  for (uint32_t rank = 0; rank < op.grid.candidates; ++rank) {
    const Rank taken = block_best(own);
    if (rank == 0) best = id_of(taken);
    if (rank == threadIdx.x) token = id_of(taken);
    const uint32_t holder = id_of(taken) % kThreads;
    Rank next = 0;
    for (uint32_t id = holder + threadIdx.x * kThreads; id < vocab; id += kThreads * kThreads) {
      const Rank other = rank_at(logits, id);
      if (other < taken) next = max(next, other);
    }
    next = block_best(next);
    if (threadIdx.x == holder) own = next;
  }

  const float top = logits[best];
  float total = 0;
  for_each_own(logits, vocab, [&](float logit, uint32_t /*id*/) { total += __expf(logit - top); });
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
