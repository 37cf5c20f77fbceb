// The whole card sums up each slot's groups of ids; then one block a slot reads only the groups that hold a candidate.
#include <cfloat>

#include "sdk/drafters/lilicorr/candidates.h"
#include "sdk/ops/sample/rank.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSurveyThreads = 256;
constexpr uint32_t kThreads = kSampleGroups;

// One group of one slot's ids, as a warp reads it. It has runs of 128, which are dealt out in turn.
struct Group {
  const float* logits;
  uint32_t vocab;
  uint32_t number;

  template <typename Use>
  __device__ void for_each(Use use) const {
    for (uint32_t first = 128 * number + threadIdx.x % 32; first < vocab; first += 128 * kSampleGroups) {
      float loaded[4];
#pragma unroll
      for (uint32_t i = 0; i < 4; ++i) loaded[i] = logits[min(first + 32 * i, vocab - 1)];
#pragma unroll
      for (uint32_t i = 0; i < 4; ++i) {
        if (first + 32 * i < vocab) use(loaded[i], first + 32 * i);
      }
    }
  }

  // NaN ranks as minus infinity. 0 if none is left.
  __device__ Rank best_below(Rank ceiling) const {
    Rank best = 0;
    for_each([&](float logit, uint32_t id) {
      const Rank rank = rank_of(fmaxf(logit, -INFINITY), id);
      if (rank < ceiling) best = max(best, rank);
    });
    return warp_best(best);
  }
};

__device__ inline const float* logits_of(const TopCandidates& op, uint32_t slot) {
  return op.logits.row(op.grid.block_row(slot * op.grid.candidates));
}

// What a group's mass counts from. It is finite even if the group has no number.
__device__ inline float origin_of(Rank best) { return fmaxf(value_of(best), -FLT_MAX); }

__global__ void __launch_bounds__(kSurveyThreads) survey_candidates(TopCandidates op) {
  release_next_kernel();
  const Group group{logits_of(op, blockIdx.y), op.logits.width, (blockIdx.x * kSurveyThreads + threadIdx.x) / 32};
  wait_for_inputs();
  const Rank best = group.best_below(~Rank{0});
  float mass = 0;
  group.for_each([&](float logit, uint32_t /*id*/) { mass += __expf(logit - origin_of(best)); });
  mass = warp_reduce(mass, Add{});
  if (threadIdx.x % 32 == 0) op.groups[blockIdx.y * kSampleGroups + group.number] = {best, mass, 0};
}

// A block is one slot, and a thread holds one group's best. When that is taken, its warp finds it the next.
__global__ void __launch_bounds__(kThreads) top_candidates(TopCandidates op) {
  release_next_kernel();
  const uint32_t first_node = blockIdx.x * op.grid.candidates;
  const float* logits = logits_of(op, blockIdx.x);
  wait_for_inputs();

  const GroupSummary summary = op.groups[blockIdx.x * kSampleGroups + threadIdx.x];
  Rank own = summary.best;
  float top = 0;
  uint32_t token = 0;  // thread k's is ranked k
  for (uint32_t rank = 0; rank < op.grid.candidates; ++rank) {
    const Rank taken = block_best(own);
    if (rank == 0) top = value_of(taken);
    if (rank == threadIdx.x) token = id_of(taken);
    const uint32_t holder = id_of(taken) / 128 % kSampleGroups;
    if (threadIdx.x / 32 != holder / 32) continue;
    const Rank next = Group{logits, op.logits.width, holder}.best_below(taken);
    if (threadIdx.x == holder) own = next;
  }
  const float log_total = logf(block_reduce(summary.mass * __expf(origin_of(summary.best) - top), Add{}));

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
  const uint32_t slots = pass.rows / op.grid.candidates;
  launch<survey_candidates, kSurveyThreads>(queue, dim3(32 * kSampleGroups / kSurveyThreads, slots), op);
  launch<top_candidates, kThreads>(queue, slots, op);
}

}  // namespace tf::sdk::cuda
