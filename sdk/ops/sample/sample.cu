// The whole card sums up each row's groups; then one block a row samples, and reads only the groups that can matter.
#include <cfloat>

#include "sdk/base/noise.h"
#include "sdk/ops/sample/rank.cuh"
#include "sdk/ops/sample/sample.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSurveyThreads = 256;
constexpr uint32_t kThreads = kSampleGroups;
constexpr uint32_t kWarpIds = 128;
constexpr int kDigitBits = 11;
static_assert((32 + kIdBits) % kDigitBits == 0 && 1U << kDigitBits == 2 * kThreads);

// Above gumbel(key), as -ln u is at least 1 - u, by more than a score's roundings. It is tight where winners are.
__device__ inline float gumbel_bound(uint64_t key) {
  return 0.01F - __logf(static_cast<float>(static_cast<uint32_t>(~key >> 40)) * 0x1p-24F);
}

// One row, as a warp reads it.
struct Row {
  const float* logits;
  uint32_t vocab;
  BatchRun run;
  float sharpness;
  uint64_t key;

  __device__ Row(const Sample& op, const Batch& batch, uint32_t row)
      : logits(op.logits.row(row)),
        vocab(op.logits.width),
        run(batch.run_at(row)),
        sharpness(fminf(1 / run.temperature, 3e38F)),
        key(position_key(run.seed, run.position + row - run.first_row + 1)) {}

  __device__ uint64_t key_of(uint32_t id) const { return mix(key ^ id); }
  // Minus infinity for a barred token.
  __device__ float scaled(float logit, float top) const { return fmaxf((logit - top) * sharpness, -INFINITY); }

  // A group from kSampleGroups on is none.
  template <int kCount, typename Use>
  __device__ void for_each(const uint32_t (&groups)[kCount], Use use) const {
    for (uint32_t base = 4 * (threadIdx.x % 32); base < vocab; base += kSampleGroups * kWarpIds) {
      float4 loaded[kCount];
      uint32_t firsts[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        firsts[i] = groups[i] < kSampleGroups ? base + groups[i] * kWarpIds : vocab;
        loaded[i] = firsts[i] < vocab ? load4(logits + firsts[i]) : float4{};
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (firsts[i] >= vocab) continue;
        const float four[4] = {loaded[i].x, loaded[i].y, loaded[i].z, loaded[i].w};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          use(firsts[i] + j < vocab ? four[j] : __uint_as_float(kBarredLogit), firsts[i] + j);
        }
      }
    }
  }
};

// A group's best is minus infinity if it has no candidate, and infinity if it has a logit that is not finite.
__global__ void __launch_bounds__(kSurveyThreads) survey_logits(Sample op, const Batch* batch) {
  if (blockIdx.y >= batch->rows) return;
  const Row row(op, *batch, blockIdx.y);
  const uint32_t group = (blockIdx.x * kSurveyThreads + threadIdx.x) / 32;
  wait_for_inputs();
  release_next_kernel();
  float top = -INFINITY;
  uint32_t top_id = 0;
  row.for_each({group}, [&](float logit, uint32_t id) {
    if (!isfinite(logit)) logit = __float_as_uint(logit) == kBarredLogit ? -INFINITY : INFINITY;
    if (logit > top) {
      top = logit;
      top_id = id;
    }
  });
  GroupSummary summary{warp_best(rank_of(top, top_id)), 0, -INFINITY};
  if (row.run.temperature > 0) {
    top = value_of(summary.best);
    row.for_each({group}, [&](float logit, uint32_t id) {
      const float scaled = row.scaled(logit, top);
      summary.mass += __expf(scaled);
      summary.luck = fmaxf(summary.luck, scaled + gumbel_bound(row.key_of(id)));
    });
    summary.mass = warp_reduce(summary.mass, Add{});
    summary.luck = from_sortable(__reduce_max_sync(kWholeWarp, sortable(summary.luck)));
  }
  if (threadIdx.x % 32 == 0) op.groups[blockIdx.y * kSampleGroups + group] = summary;
}

// A rank that exactly `wanted` of those reach that `list` gives to its argument, found a digit at a time; 0 if there
// are fewer.
template <typename List>
__device__ Rank floor_of_best(uint32_t wanted, List list) {
  __shared__ uint32_t counts[2 * kThreads];
  __shared__ uint3 found;  // the digit, how many ranks have it, and how many of them are wanted
  Rank prefix = 0;
  for (int shift = 32 + kIdBits - kDigitBits;; shift -= kDigitBits) {
    const uint32_t high_digit = 2 * (kThreads - threadIdx.x) - 1;
    counts[high_digit] = counts[high_digit - 1] = 0;
    __syncthreads();
    if (threadIdx.x == 0) found = make_uint3(0, 0, 0);
    list([&](Rank rank) {
      const Rank leading = rank >> shift;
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

// Neighbouring groups go to different warps, since likely tokens have low ids.
__device__ inline uint32_t group_of(uint32_t lane) { return lane * 32 + threadIdx.x / 32; }

// A block samples one row. Each thread stands for one group, which its warp reads if need be.
class Sampler {
 public:
  __device__ Sampler(const Row& row, const GroupSummary& own, Rank best)
      : row_(row), own_(own), best_(best), top_(value_of(best)), own_scaled_(row.scaled(value_of(own.best), top_)) {}

  // Top-p needs no sort. The best noisy candidate wins if those ranked above it hold less than top_p of the mass;
  // otherwise it is cut, and so is everything below it, and the next best is tried.
  __device__ uint32_t sample() const {
    const bool has_top_k = row_.run.top_k > 0 && row_.run.top_k < row_.vocab;
    const Rank lowest = rank_of(-FLT_MAX, kMaxVocab - 1);
    const Rank cut = has_top_k ? top_k_floor(lowest) : lowest;
    const float own_mass = has_top_k ? 0 : own_.mass * __expf(own_scaled_);
    float total = 0;
    for (Rank floor = cut;;) {
      const uint32_t winner = luckiest(floor);
      if (row_.run.top_p >= 1 || winner == id_of(best_)) return winner;
      const Rank rank = rank_of(row_.logits[winner], winner);
      if (floor == cut) total = block_reduce(has_top_k ? mass_from(cut) : own_mass, Add{});
      if (is_in_nucleus(rank, cut, total, own_.best > rank ? 0 : own_mass)) return winner;
      floor = rank + 1;
    }
  }

 private:
  __device__ uint32_t lanes_reaching(Rank floor) const { return __ballot_sync(kWholeWarp, own_.best >= floor); }

  // Reads the groups of up to four of these lanes, and returns the other lanes.
  template <typename Use>
  __device__ uint32_t read_some(uint32_t lanes, Use use) const {
    uint32_t groups[4];
#pragma unroll
    for (uint32_t& group : groups) {
      group = lanes != 0 ? group_of(__ffs(lanes) - 1) : kSampleGroups;
      lanes &= lanes - 1;
    }
    row_.for_each(groups, [&](float logit, uint32_t id) { use(fmaxf(logit, -INFINITY), id); });
    return lanes;
  }

  template <typename Use>
  __device__ void read_from(Rank floor, Use use) const {
    for (uint32_t lanes = lanes_reaching(floor); lanes != 0;) {
      lanes = read_some(lanes, [&](float logit, uint32_t id) {
        if (rank_of(logit, id) >= floor) use(logit, id);
      });
    }
  }

  // The k best candidates lie in the k best groups.
  __device__ Rank top_k_floor(Rank floor) const {
    floor = max(floor, floor_of_best(row_.run.top_k, [&](auto count) {
                  if (own_.best >= floor) count(own_.best);
                }));
    return max(floor, floor_of_best(row_.run.top_k, [&](auto count) {
                 read_from(floor, [&](float logit, uint32_t id) { count(rank_of(logit, id)); });
               }));
  }

  // This thread's share.
  __device__ float mass_from(Rank floor) const {
    float mass = 0;
    read_from(floor, [&](float logit, uint32_t /*id*/) { mass += __expf(row_.scaled(logit, top_)); });
    return mass;
  }

  // A warp reads its groups in the order of their hopes, until none can beat its lead.
  __device__ uint32_t luckiest(Rank floor) const {
    const float least = row_.run.min_p > 0 ? logf(row_.run.min_p) : -INFINITY;
    // The first candidate is never cut, so no winner scores less.
    Rank lead = rank_of(gumbel(row_.key_of(id_of(best_))), id_of(best_));
    uint32_t hope = own_.best >= floor && own_scaled_ >= least ? sortable(own_scaled_ + own_.luck) : 0;
    for (uint32_t most = 0; (most = __reduce_max_sync(kWholeWarp, hope)) >= lead >> kIdBits;) {
      const uint32_t lane = __ffs(__ballot_sync(kWholeWarp, hope == most)) - 1;
      if (lane == threadIdx.x % 32) hope = 0;
      const float to_beat = value_of(lead);
      row_.for_each({group_of(lane)}, [&](float logit, uint32_t id) {
        const float scaled = row_.scaled(logit, top_);
        const uint64_t key = row_.key_of(id);
        if (scaled >= least && rank_of(fmaxf(logit, -INFINITY), id) >= floor && scaled + gumbel_bound(key) >= to_beat) {
          lead = max(lead, rank_of(scaled + gumbel(key), id));
        }
      });
      lead = warp_best(lead);
    }
    return id_of(block_best(lead));
  }

  // Most often a part of the row shows that clearly more than 1 - top_p of the mass lies at `rank` or below it. `below`
  // starts as this thread's share of such mass in the groups that need no reading.
  __device__ bool is_in_nucleus(Rank rank, Rank cut, float total, float below) const {
    const float value = value_of(rank);
    const uint32_t winner = id_of(rank);
    const float cut_value = value_of(cut);
    float above = 0;
    uint32_t lanes = lanes_reaching(rank + 1);
    for (uint32_t steps = 1;; steps *= 2) {
      for (uint32_t step = 0; step < steps && lanes != 0; ++step) {
        lanes = read_some(lanes, [&](float logit, uint32_t id) {
          const float mass = __expf((logit - top_) * row_.sharpness);
          const bool is_above = logit > value || (logit == value && id < winner);
          above += is_above ? mass : 0;
          below += !is_above && logit > cut_value ? mass : 0;
        });
      }
      if (__syncthreads_or(lanes != 0) == 0) return block_reduce(above, Add{}) < row_.run.top_p * total;
      if (block_reduce(below, Add{}) > (1.002F - row_.run.top_p) * total) return true;
    }
  }

  const Row& row_;
  const GroupSummary own_;
  const Rank best_;
  const float top_;
  const float own_scaled_;
};

__global__ void __launch_bounds__(kThreads) sample_tokens(Sample op, const Batch* batch) {
  if (blockIdx.x >= batch->rows) return;
  const Row row(op, *batch, blockIdx.x);
  const uint32_t group = group_of(threadIdx.x % 32);
  wait_for_inputs();
  const GroupSummary own = group * kWarpIds < row.vocab ? op.groups[blockIdx.x * kSampleGroups + group]
                                                        : GroupSummary{rank_of(-INFINITY, 0), 0, -INFINITY};
  const Rank best = block_best(own.best);
  int32_t token = op.non_finite;
  if (isfinite(value_of(best))) token = row.run.temperature > 0 ? Sampler(row, own, best).sample() : id_of(best);
  if (threadIdx.x == 0) op.tokens[blockIdx.x] = token;
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Sample& op) {
  const uint32_t groups = min(divide_up(op.logits.width, kWarpIds), kSampleGroups);
  launch<survey_logits, kSurveyThreads>(queue, {divide_up(groups * 32, kSurveyThreads), pass.rows}, op, pass.batch);
  launch<sample_tokens, kThreads>(queue, pass.rows, op, pass.batch);
}

}  // namespace tf::sdk::cuda
