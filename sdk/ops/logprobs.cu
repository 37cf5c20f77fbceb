// The whole card sums up each row's spans; then one block a row finds the likeliest tokens. No two ranks are equal, so
// the k best tokens lie in the k best spans, and in the k best parts of those, down to single ids.
#include <algorithm>
#include <bit>
#include <cfloat>

#include "sdk/ops/logprobs.h"
#include "sdk/ops/sample/rank.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSurveyThreads = 256;
constexpr uint32_t kThreads = kLogprobSpans;
constexpr uint32_t kWarpIds = 128;
constexpr uint32_t kBest = TF_MAX_ALTERNATIVES;
static_assert(kThreads == 32 * 32 && kBest <= 32);

// A warp is one span. Its best is infinity if it has a logit that is not finite.
__global__ void __launch_bounds__(kSurveyThreads) survey_spans(Logprobs op, uint32_t span_ids) {
  wait_for_inputs();
  release_next_kernel();
  const uint32_t span = (blockIdx.x * kSurveyThreads + threadIdx.x) / 32;
  const uint32_t end = min((span + 1) * span_ids, op.logits.width);
  if (span * span_ids >= end) return;
  const float* logits = op.logits.row(blockIdx.y);
  const auto for_each = [&](auto use) {
#pragma unroll 1
    for (uint32_t first = span * span_ids + 4 * (threadIdx.x % 32); first < end; first += kWarpIds) {
      const float4 loaded = load4(logits + first);
      const float four[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
      for (uint32_t i = 0; i < 4; ++i) {
        if (first + i < end) use(four[i], first + i);
      }
    }
  };

  Rank best = 0;
  for_each([&](float logit, uint32_t id) { best = max(best, rank_of(isfinite(logit) ? logit : INFINITY, id)); });
  best = warp_best(best);
  float mass = 0;
  for_each([&](float logit, uint32_t /*id*/) { mass += __expf(logit - value_of(best)); });
  mass = warp_reduce(mass, Add{});
  if (threadIdx.x % 32 == 0) op.spans[blockIdx.y * kLogprobSpans + span] = {best, mass};
}

// Puts the best of the threads' ranks in order, and then zeros if there are too few. A rank of 0 is none. Of the warps'
// best, the kBest-th is a floor that few reach, and only those are compared.
__device__ void keep_best(Rank own, Rank (&best)[kBest]) {
  __shared__ Rank of_warp[32];
  __shared__ Rank floor;
  __shared__ uint32_t count;
  __shared__ Rank contenders[kThreads];
  const uint32_t lane = threadIdx.x % 32;
  const Rank top = warp_best(own);
  if (lane == 0) of_warp[threadIdx.x / 32] = top;
  if (threadIdx.x == 0) {
    floor = 1;
    count = 0;
  }
  __syncthreads();
  if (threadIdx.x < kBest) best[threadIdx.x] = 0;
  if (__popc(__ballot_sync(kWholeWarp, of_warp[lane] > top)) == kBest - 1 && top != 0 && lane == 0) floor = top;
  __syncthreads();
  const bool contends = own >= floor;
  if (contends) contenders[atomicAdd(&count, 1)] = own;
  __syncthreads();
  if (contends) {
    uint32_t place = 0;
#pragma unroll 4
    for (uint32_t i = 0; i < count; ++i) place += contenders[i] > own ? 1 : 0;
    if (place < kBest) best[place] = own;
  }
  __syncthreads();
}

__global__ void __launch_bounds__(kThreads) pick_logprobs(Logprobs op, uint32_t span_ids) {
  __shared__ Rank best[kBest];
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t vocab = op.logits.width;
  const float* logits = op.logits.row(blockIdx.x);
  const uint32_t span = 32 * lane + warp;  // likely tokens have low ids, and the floor wants them in different warps
  wait_for_inputs();

  const auto token = static_cast<uint32_t>(op.tokens[blockIdx.x]);
  const SpanSummary own = span * span_ids < vocab ? op.spans[blockIdx.x * kLogprobSpans + span] : SpanSummary{};
  keep_best(own.best, best);
  const float top = value_of(best[0]);
  const float log_total = logf(block_reduce(own.best != 0 ? own.mass * __expf(value_of(own.best) - top) : 0, Add{}));

  // A warp takes one of the best stretches of ids, and a thread a part of it.
  const bool sound = isfinite(top);
  for (uint32_t stretch = span_ids; sound && stretch > 1;) {
    const uint32_t part = max(stretch / 32, 1U);
    Rank found = 0;
    if (warp < kBest && best[warp] != 0 && lane * part < stretch) {
      const uint32_t first = (id_of(best[warp]) & ~(stretch - 1)) + lane * part;
#pragma unroll 4
      for (uint32_t id = first; id < min(first + part, vocab); ++id) found = max(found, rank_of(logits[id], id));
    }
    keep_best(found, best);
    stretch = part;
  }

  const auto logprob = [&](float logit) { return fmaxf(logit - top - log_total, -FLT_MAX); };
  tf_row_logprobs& output = op.output[blockIdx.x];
  if (threadIdx.x == 0) output.chosen = sound && token < vocab ? logprob(logits[token]) : NAN;
  if (threadIdx.x >= kBest) return;
  const bool real = sound && best[lane] != 0;
  output.tokens[lane] = real ? static_cast<int32_t>(id_of(best[lane])) : -1;
  output.values[lane] = real ? logprob(value_of(best[lane])) : -INFINITY;
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Logprobs& op) {
  const uint32_t span_ids = std::max(std::bit_ceil(divide_up(op.logits.width, kLogprobSpans)), kWarpIds);
  const uint32_t blocks = divide_up(divide_up(op.logits.width, span_ids) * 32, kSurveyThreads);
  launch<survey_spans, kSurveyThreads>(queue, {blocks, pass.rows}, op, span_ids);
  launch<pick_logprobs, kThreads>(queue, pass.rows, op, span_ids);
}

}  // namespace tf::sdk::cuda
