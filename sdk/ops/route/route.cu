#include "sdk/ops/route/one_row.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = kMaxExperts;
constexpr uint32_t kBlockRows = kThreads / 32;
constexpr int kPerLane = kMaxExperts / 32;

// A warp's scores, as sortable keys: lane l has experts l, l + 32, ... Zero is out of the running.
using Keys = uint32_t[kPerLane];

struct Choice {
  uint32_t key;
  uint32_t expert;
};

// Takes the best expert out of `keys`; the lower index wins a tie.
__device__ inline Choice take_best(Keys& keys) {
  const uint32_t lane = threadIdx.x % 32;
  uint32_t own = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) own = max(own, keys[i]);
  const uint32_t best = __reduce_max_sync(kWholeWarp, own);
  uint32_t first = kMaxExperts;
#pragma unroll
  for (int i = kPerLane - 1; i >= 0; --i) first = keys[i] == best ? 32 * i + lane : first;
  const uint32_t expert = __reduce_min_sync(kWholeWarp, first);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) keys[i] = 32 * i + lane == expert ? 0 : keys[i];
  return {best, expert};
}

__device__ void keep_best_groups(const Route& route, Keys& keys) {
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t group_size = route.groups.experts / route.expert_groups;
  uint32_t own_score = 0;  // of group `lane`
  for (uint32_t group = 0; group < route.expert_groups; ++group) {
    Keys members;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) members[i] = 32 * i + lane - group * group_size < group_size ? keys[i] : 0;
    float score = from_sortable(take_best(members).key);
    if (group_size > 1) score += from_sortable(take_best(members).key);
    if (lane == group) own_score = sortable(score);
  }
  uint32_t better = 0;
  for (uint32_t group = 0; group < route.expert_groups; ++group) {
    const uint32_t score = __shfl_sync(kWholeWarp, own_score, group);
    better += score > own_score || (score == own_score && group < lane) ? 1 : 0;
  }
  const uint32_t kept = __ballot_sync(kWholeWarp, better < route.kept_groups);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (keys[i] != 0 && (kept >> ((32 * i + lane) / group_size) & 1) == 0) keys[i] = 1;
  }
}

// A lane's part of a row's logits, as in Keys. Past the last expert it repeats that one's.
__device__ inline void load_logits(const Route& route, uint32_t row, float (&own)[kPerLane]) {
  const float* logits = route.logits.row(row);
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) own[i] = logits[min(32 * i + threadIdx.x % 32, route.groups.experts - 1)];
}

// From a row's logits to its scores. A whole warp makes it, in both kernels alike, so that a score has the same bits.
template <Scoring kScoring>
struct Scorer {
  float peak = -INFINITY;
  float total = 0;

  __device__ Scorer(const Route& route, uint32_t row) {
    if constexpr (kScoring == Scoring::kSoftmax) {
      float own[kPerLane];
      load_logits(route, row, own);
#pragma unroll
      for (const float logit : own) peak = fmaxf(peak, logit);
      peak = warp_reduce(peak, Larger{});
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        total = __fadd_rn(total, 32 * i + threadIdx.x % 32 < route.groups.experts ? expf(own[i] - peak) : 0);
      }
      total = warp_reduce(total, Add{});
    }
  }

  __device__ float operator()(float logit) const {
    return kScoring == Scoring::kSoftmax ? expf(logit - peak) / total : sigmoid_score(logit);
  }
};

// By a warp, whose lane l has the row's choice number l, or a score of zero.
__device__ inline void weigh(const Route& route, uint32_t row, uint32_t expert, float score) {
  const uint32_t lane = threadIdx.x % 32;
  const float weight = choice_weight(score, route.normalize, route.scale);
  if (lane >= route.groups.top_k) return;
  route.chosen[row * route.groups.top_k + lane] = static_cast<int32_t>(expert);
  route.weights[row * route.groups.top_k + lane] = weight;
}

// By a warp. Returns the row's choice number `lane`.
template <Scoring kScoring>
__device__ uint32_t choose(const Route& route, uint32_t row, const float (&bias)[kPerLane]) {
  const uint32_t lane = threadIdx.x % 32;
  const Scorer<kScoring> score_of(route, row);
  float own_logits[kPerLane];
  load_logits(route, row, own_logits);
  Keys keys;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    keys[i] = 32 * i + lane < route.groups.experts ? key_of(score_of(own_logits[i]), bias[i]) : 0;
  }
  if (route.expert_groups > 1) keep_best_groups(route, keys);

  uint32_t expert = 0;
  for (uint32_t rank = 0; rank < route.groups.top_k; ++rank) {
    const uint32_t best = take_best(keys).expert;
    if (lane == rank) expert = best;
  }
  weigh(route, row, expert, lane < route.groups.top_k ? score_of(route.logits.row(row)[expert]) : 0);
  return expert;
}

__device__ inline void count_distinct(const Route& route, uint32_t experts) {
  auto* total = reinterpret_cast<unsigned long long*>(route.distinct_experts);
  if (total != nullptr) atomicAdd(total, experts);
}

// How many of a RowSet's first `rows` rows are in it. Bits past the batch's last row may be garbage.
__device__ inline uint32_t count_first(const uint4& set, int rows) {
  uint32_t count = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) count += __popc(word(set, i) & __funnelshift_lc(~0U, 0, max(rows - 32 * i, 0)));
  return count;
}

// A set's RowSet for this thread's expert.
struct StoredChoosers {
  const Route& route;

  __device__ uint4 operator()(uint32_t set) const {
    return __ldcg(reinterpret_cast<const uint4*>(route.choosers) + set * kMaxExperts + threadIdx.x);
  }
};

// Whether this is the last of `blocks` to get here. That one sees what all have stored.
__device__ inline bool is_last_block(const Route& route, uint32_t blocks) {
  __syncthreads();
  if (blocks == 1) return true;
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(route.blocks_done, blocks - 1) == blocks - 1;
    __threadfence();
  }
  return __syncthreads_or(last) != 0;
}

// A counting sort, in which a thread is an expert. The block gives their slots to the rows of one set, of the first
// `sets`. The first set's block also lists the tasks.
template <typename Choosers>
__device__ inline void group_by_expert(const Route& route, const Pass& pass, uint32_t rows, uint32_t own_set,
                                       uint32_t sets, Choosers choosers_in) {
  __shared__ uint4 choosers[kMaxExperts];
  __shared__ uint32_t set_starts[kMaxExperts];
  __shared__ uint32_t task_count;
  const ExpertGroups& groups = route.groups;
  uint32_t count = 0;
  uint32_t earlier = 0;
  uint4 own{};
#pragma unroll 8
  for (uint32_t set = 0; set < sets; ++set) {
    const uint4 bits = choosers_in(set);
    if (set == own_set) {
      own = bits;
      earlier = count;
    }
    count += count_first(bits, static_cast<int>(rows - set * kSetRows));
  }

  const uint32_t per_task = task_rows(pass.role);
  const uint32_t own_tasks = divide_up(count, per_task);
  constexpr uint32_t kSlotBits = 19;  // one scan serves both counts
  static_assert(kMaxPrefillRows * kMaxTopK < 1U << kSlotBits);
  static_assert(kMaxExperts + kMaxPrefillRows * kMaxTopK / task_rows(Role::kPrefill) < 1U << (32 - kSlotBits));
  static_assert(kMaxExperts + kMaxRoundRows * kMaxTopK / task_rows(Role::kDecode) < 1U << (32 - kSlotBits));
  const uint32_t before = block_sum_before(own_tasks << kSlotBits | count);
  const uint32_t first_slot = before % (1U << kSlotBits);
  const uint32_t first_task = before >> kSlotBits;
  choosers[threadIdx.x] = own;
  set_starts[threadIdx.x] = first_slot + earlier;
  if (threadIdx.x == kThreads - 1) task_count = first_task + own_tasks;
  const int distinct = __syncthreads_count(count > 0);

  const uint32_t first_row = own_set * kSetRows;
  const uint32_t end = min(first_row + kSetRows, rows) * groups.top_k;
#pragma unroll 4
  for (uint32_t i = first_row * groups.top_k + threadIdx.x; i < end; i += kThreads) {
    const int32_t expert = __ldcg(route.chosen + i);
    const uint32_t row = i / groups.top_k;
    const uint32_t slot = set_starts[expert] + count_first(choosers[expert], static_cast<int>(row - first_row));
    route.slots[i] = slot;
    groups.row_of_slot[slot] = row;
  }
  if (own_set != 0) return;

  for (uint32_t i = 0; i < own_tasks; ++i) {
    groups.tasks[first_task + i] = nth_task({threadIdx.x, first_slot, count}, i, per_task);
  }
  for (uint32_t i = task_count + threadIdx.x; i < groups.most_tasks(pass.rows, pass.role); i += kThreads) {
    groups.tasks[i] = {};
  }
  if (threadIdx.x == 0 && pass.role == Role::kDecode) count_distinct(route, distinct);
}

// A warp is one row. If the rows are one set, the last block to finish also groups them.
template <Scoring kScoring>
__global__ void __launch_bounds__(kThreads) route_rows(Route route, Pass pass) {
  static_assert(kBlockRows == 16);  // one of RowSet::bits
  constexpr uint32_t kSetBlocks = kSetRows / kBlockRows;
  __shared__ uint32_t choosing_warps[kMaxExperts];
  release_next_kernel();
  const uint32_t rows = pass.batch->rows;
  float bias[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) bias[i] = route.bias[min(32 * i + threadIdx.x % 32, route.groups.experts - 1)];
  choosing_warps[threadIdx.x] = 0;
  __syncthreads();
  wait_for_inputs();
  const uint32_t warp = threadIdx.x / 32;
  if (const uint32_t row = blockIdx.x * kBlockRows + warp; row < rows) {
    const uint32_t expert = choose<kScoring>(route, row, bias);
    if (threadIdx.x % 32 < route.groups.top_k) atomicOr(&choosing_warps[expert], 1U << warp);
  }
  __syncthreads();
  route.choosers[blockIdx.x / kSetBlocks * kMaxExperts + threadIdx.x].bits[blockIdx.x % kSetBlocks] =
      choosing_warps[threadIdx.x];
  if (gridDim.x > kSetBlocks) return;

  if (is_last_block(route, gridDim.x)) group_by_expert(route, pass, rows, 0, 1, StoredChoosers{route});
}

// A block is one set of rows.
__global__ void __launch_bounds__(kThreads) group_slots(Route route, Pass pass) {
  release_next_kernel();
  const uint32_t rows = pass.batch->rows;
  wait_for_inputs();
  group_by_expert(route, pass, rows, blockIdx.x, gridDim.x, StoredChoosers{route});
}

// A round's rows have a block each, which is several times as fast as a warp. The last to finish groups them, and a
// lone row needs no sort.
template <Scoring kScoring>
__global__ void __launch_bounds__(kThreads) route_by_blocks(Route route, Pass pass) {
  __shared__ RowRanking ranking;
  __shared__ float scores[kMaxExperts];
  release_next_kernel();
  const ExpertGroups& groups = route.groups;
  const uint32_t rows = pass.rows == 1 ? 1 : pass.batch->rows;
  const uint32_t row = blockIdx.x;
  const uint32_t expert = threadIdx.x;
  const bool is_real = expert < groups.experts;
  const float bias = is_real ? route.bias[expert] : 0;
  if (row >= rows) return;
  if (threadIdx.x < 32) ranking.clear();
  __syncthreads();
  wait_for_inputs();

  const Scorer<kScoring> score_of(route, row);
  const float score = is_real ? score_of(route.logits.row(row)[expert]) : 0;
  scores[expert] = score;
  ranking.rank({is_real ? key_of(score, bias) : 0}, groups.top_k, [] { __syncthreads(); });
  const uint32_t rank = threadIdx.x;
  const bool has_choice = rank < groups.top_k;
  if (rank < 32)
    weigh(route, row, has_choice ? ranking.experts[rank] : 0, has_choice ? scores[ranking.experts[rank]] : 0);
  if (pass.rows == 1) {
    if (!has_choice) return;
    groups.tasks[rank] = {ranking.experts[rank], rank, 1};
    groups.row_of_slot[rank] = 0;
    route.slots[rank] = rank;
    if (rank == 0) count_distinct(route, groups.top_k);
    return;
  }

  __shared__ uint4 choosers[kMaxExperts];
  choosers[expert] = {};
  if (!is_last_block(route, rows)) return;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < rows * groups.top_k; i += kThreads) {
    const uint32_t chooser = i / groups.top_k;
    atomicOr(&choosers[__ldcg(route.chosen + i)].x + chooser / 32, 1U << chooser % 32);
  }
  __syncthreads();
  group_by_expert(route, pass, rows, 0, 1, [&](uint32_t /*set*/) { return choosers[expert]; });
}

template <Scoring kScoring>
void launch_for(const Queue& queue, const Pass& pass, const Route& route) {
  if (pass.role == Role::kDecode && pass.rows <= kSetRows && route.expert_groups == 1) {
    return launch<route_by_blocks<kScoring>, kThreads>(queue, pass.rows, route, pass);
  }
  launch<route_rows<kScoring>, kThreads>(queue, divide_up(pass.rows, kBlockRows), route, pass);
  if (pass.rows > kSetRows) launch<group_slots, kThreads>(queue, divide_up(pass.rows, kSetRows), route, pass);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Route& op) {
  (op.scoring == Scoring::kSoftmax ? launch_for<Scoring::kSoftmax> : launch_for<Scoring::kSigmoid>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
