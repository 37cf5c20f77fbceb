#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/draw/cuda.h"
#include "sdk/ops/draw/noise.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 1024;
constexpr int kIdBits = 23;
constexpr int kDigitBits = 11;
static_assert(kMaxVocab == 1U << kIdBits && (32 + kIdBits) % kDigitBits == 0 && 1U << kDigitBits == 2 * kThreads);

// Sorts as candidates do: by value, the lower id first.
using Rank = unsigned long long;
__device__ inline Rank rank_of(float value, uint32_t id) {
  return Rank{sortable(value)} << kIdBits | (kMaxVocab - 1 - id);
}
__device__ inline uint32_t id_of(Rank rank) { return kMaxVocab - 1 - static_cast<uint32_t>(rank % kMaxVocab); }

struct Logits {
  const float* values;
  uint32_t vocab;

  // Each thread always gets the same ids in the same order.
  template <typename Use>
  __device__ void for_each(Use use) const {
    constexpr int kAtOnce = 4;
    for (uint32_t first = 4 * threadIdx.x; first < vocab; first += kAtOnce * 4 * kThreads) {
      float4 loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t id = first + i * 4 * kThreads;
        loaded[i] = id < vocab ? load4(values + id) : float4{};
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float four[4] = {loaded[i].x, loaded[i].y, loaded[i].z, loaded[i].w};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const uint32_t id = first + i * 4 * kThreads + j;
          if (id < vocab) use(four[j], id);
        }
      }
    }
  }
};

// A rank that exactly `wanted` candidates reach, found a digit at a time.
__device__ Rank top_k_floor(const Logits& logits, uint32_t wanted) {
  __shared__ uint32_t counts[2 * kThreads];
  __shared__ uint3 found;  // the digit, how many candidates have it, and how many of them are wanted
  Rank prefix = 0;
  for (int shift = 32 + kIdBits - kDigitBits;; shift -= kDigitBits) {
    const uint32_t high_digit = 2 * (kThreads - threadIdx.x) - 1;
    counts[high_digit] = counts[high_digit - 1] = 0;
    __syncthreads();
    logits.for_each([&](float value, uint32_t id) {
      const Rank leading = rank_of(value, id) >> shift;
      if (leading >> kDigitBits == prefix) atomicAdd(&counts[leading % (2 * kThreads)], 1);
    });
    __syncthreads();
    uint32_t above = block_sum_before(counts[high_digit] + counts[high_digit - 1]);
    for (uint32_t i = 0; i < 2; ++i) {
      const uint32_t count = counts[high_digit - i];
      if (above < wanted && wanted <= above + count) found = make_uint3(high_digit - i, count, wanted - above);
      above += count;
    }
    __syncthreads();
    prefix = prefix << kDigitBits | found.x;
    if (found.y == found.z) return prefix << shift;
    wanted = found.z;
  }
}

// At least gumbel(key), and far cheaper: -ln u is at least 1 - u.
__device__ inline float gumbel_bound(uint64_t key) { return static_cast<float>(__clzll(~key) + 1) * 0.6932F; }

// Top-p needs no sort. The best noisy candidate wins if those ranked above it hold less than top_p of the mass;
// otherwise it is cut, and so is everything below it, and the next best is tried.
__device__ uint32_t sample(const Logits& logits, const BatchRun& run, uint32_t position, Rank best) {
  const float top = logits.values[id_of(best)];
  const float sharpness = fminf(1 / run.temperature, 3e38F);
  const float least = run.min_p > 0 ? logf(run.min_p) : -INFINITY;
  const uint64_t row_key = position_key(run.seed, position);
  const Rank top_k = run.top_k > 0 && run.top_k < logits.vocab ? top_k_floor(logits, run.top_k) : 0;
  // The first candidate is never cut, so no winner scores less.
  const float best_score = gumbel(mix(row_key ^ id_of(best)));

  for (Rank floor = top_k;;) {
    Rank own = rank_of(best_score, id_of(best));
    float to_beat = best_score;
    logits.for_each([&](float value, uint32_t id) {
      const float scaled = (value - top) * sharpness;
      if (scaled < least || rank_of(value, id) < floor) return;
      const uint64_t key = mix(row_key ^ id);
      if (scaled + gumbel_bound(key) < to_beat) return;
      const float score = scaled + gumbel(key);
      to_beat = fmaxf(to_beat, score);
      own = max(own, rank_of(score, id));
    });
    const uint32_t winner = id_of(block_reduce(own, Larger{}));
    if (run.top_p >= 1 || winner == id_of(best)) return winner;

    const Rank winner_rank = rank_of(logits.values[winner], winner);
    float above = 0;
    float total = 0;
    logits.for_each([&](float value, uint32_t id) {
      const Rank rank = rank_of(value, id);
      const float mass = __expf((value - top) * sharpness);
      total += rank >= top_k ? mass : 0;
      above += rank > winner_rank ? mass : 0;
    });
    if (block_reduce(above, Add{}) < run.top_p * block_reduce(total, Add{})) return winner;
    floor = winner_rank + 1;
  }
}

__global__ void __launch_bounds__(kThreads) draw_tokens(Draw op, const Batch* batch) {
  const uint32_t row = blockIdx.x;
  if (row >= batch->rows) return;
  const BatchRun run = batch->run_at(row);
  wait_for_inputs();
  const Logits logits{op.logits.row(row), op.logits.width};
  float own_top = -INFINITY;
  uint32_t own_id = 0;
  bool finite = true;
  logits.for_each([&](float value, uint32_t id) {
    finite &= isfinite(value);
    if (value > own_top) {
      own_top = value;
      own_id = id;
    }
  });
  int32_t token = op.non_finite;
  if (__syncthreads_and(finite) != 0) {
    const Rank best = block_reduce(rank_of(own_top, own_id), Larger{});
    token = run.temperature > 0 ? sample(logits, run, run.position + row - run.first_row + 1, best) : id_of(best);
  }
  if (threadIdx.x == 0) op.drawn[row] = token;
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Draw& op) {
  launch<draw_tokens, kThreads>(queue, pass.rows, op, pass.batch);
}

}  // namespace tf::sdk::cuda
