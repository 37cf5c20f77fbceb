// delta_prepare_chunks does what needs no state, for all chunks at once. delta_scan_chunks then takes each channel
// through its chunks. Channels are the rows of every product, so one mma's sums are the next one's operand as they lie.
#include "sdk/cuda/split.cuh"
#include "sdk/ops/delta_net/chunk_scan.h"
#include "sdk/ops/delta_net/quads.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSteps = kPrefillChunk;
static_assert(kSteps == 16, "a chunk is one step of an mma");
constexpr uint32_t kPrepareThreads = kSteps * kSteps;
constexpr uint32_t kHeadsAtOnce = 4;
// Four warps have a tensor core each, and more would leave SMs idle under one prompt.
constexpr uint32_t kScanChannels = 64;
constexpr uint32_t kScanThreads = 2 * kScanChannels;
constexpr uint32_t kStages = 3;

// The innermost index is the lane, and an index of 2 picks eight steps.
struct KeyChunk {
  uint4 queries[kDeltaDim / 16][2][32];
  uint4 keys[kDeltaDim / 16][2][32];
  uint4 keys_by_step[kDeltaDim / 8][32];
};
struct HeadChunk {
  uint4 inverse[2][32];       // the weight in u[t] of what the state gets wrong about v[j]
  uint4 mixing[2][32];        // the weight of u[j] in y[t]
  float since_start[kSteps];  // d[0..t]
  float until_end[kSteps];    // d[j+1..15]
};
static_assert(sizeof(KeyChunk) == DeltaChunkScan::kKeyBytes && sizeof(HeadChunk) == DeltaChunkScan::kHeadBytes);

struct Stage {
  KeyChunk key;
  HeadChunk head;
  float values[kSteps][kScanChannels + 4];  // the rows that a warp reads together lie in different banks
};

using Square = float[kSteps][kSteps + 1];

__device__ inline uint32_t first_slot(const Batch& batch, uint32_t run) {
  return batch.runs[run].first_step / kSteps + run;
}

__device__ inline KeyChunk* key_chunks(const DeltaChunkScan& op, uint32_t slot) {
  return reinterpret_cast<KeyChunk*>(op.chunks + slot * op.chunk_bytes());
}

__device__ inline HeadChunk* head_chunks(const DeltaChunkScan& op, uint32_t slot) {
  return reinterpret_cast<HeadChunk*>(key_chunks(op, slot) + op.scan.heads.key_heads);
}

// For a whole warp. Lanes j and j + 16 hold step j's rates, and work out column j of both triangles.
__device__ inline void prepare_head(float decay, float strength, const Square& key_dots, const Square& query_dots,
                                    Square (&triangles)[2], HeadChunk& out) {
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t j = lane % kSteps;
  float solved[kSteps];  // without the decays, which factor out of the system
  float since_start = 1;
  float since_j = 1;
#pragma unroll
  for (uint32_t t = 0; t < kSteps; ++t) {
    float rest = t == j ? 1 : 0;
#pragma unroll
    for (uint32_t i = 0; i < t; ++i) rest = fmaf(-key_dots[t][i], solved[i], rest);
    solved[t] = __shfl_sync(kWholeWarp, strength, t) * rest;
    const float decay_t = __shfl_sync(kWholeWarp, decay, t);
    since_start *= t <= j ? decay_t : 1;
    since_j *= t > j ? decay_t : 1;
    triangles[lane / kSteps][t][j] = t < j ? 0 : since_j * (lane < kSteps ? solved[t] : query_dots[t][j]);
  }
  (lane < kSteps ? out.since_start : out.until_end)[j] = lane < kSteps ? since_start : since_j;
  __syncwarp();
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    out.inverse[half][lane] = split_columns([&](uint32_t k, uint32_t t) { return triangles[0][8 * half + t][k]; });
    out.mixing[half][lane] = split_columns([&](uint32_t k, uint32_t t) { return triangles[1][8 * half + t][k]; });
  }
  __syncwarp();
}

// A block is one key head of one slot. Past a run's last step nothing decays, and nothing enters.
__global__ void __launch_bounds__(kPrepareThreads) delta_prepare_chunks(DeltaChunkScan op, const Batch* batch) {
  __shared__ __align__(16) float queries[kSteps][kDeltaDim + 4];
  __shared__ __align__(16) float keys[kSteps][kDeltaDim + 4];
  __shared__ Square key_dots;
  __shared__ Square query_dots;
  __shared__ Square triangles[kHeadsAtOnce][2];

  const uint32_t slot = blockIdx.x;
  uint32_t index = 0;
  for (uint32_t end = batch->run_count; end - index > 1;) {
    const uint32_t middle = (index + end) / 2;
    (first_slot(*batch, middle) <= slot ? index : end) = middle;
  }
  const BatchRun& run = batch->runs[index];
  const uint32_t first = run.first_step + (slot - first_slot(*batch, index)) * kSteps;
  const uint32_t end = run.first_step + run.replay_rows + run.rows;
  wait_for_inputs();
  if (first >= end) return;

  const DeltaHeads& heads = op.scan.heads;
  const DeltaSteps& steps = op.scan.steps;
  const uint32_t warp = threadIdx.x / 32;
  const uint32_t lane = threadIdx.x % 32;
#pragma unroll
  for (uint32_t t = warp; t < kSteps; t += kPrepareThreads / 32) {
    const uint32_t step = min(first + t, end - 1);
    const uint32_t column = blockIdx.y * kDeltaDim + 4 * lane;
    copy_async(&queries[t][4 * lane], steps.queries.row(step) + column, first + t < end);
    copy_async(&keys[t][4 * lane], steps.keys.row(step) + column, first + t < end);
  }
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();

  KeyChunk& out = key_chunks(op, slot)[blockIdx.y];
  for (uint32_t tile = warp; tile < kDeltaDim / 8; tile += kPrepareThreads / 32) {
    const uint32_t row = tile % 2 * 8;
    const uint32_t column = tile / 2 * 16;
    out.queries[tile / 2][tile % 2][lane] =
        split_columns([&](uint32_t k, uint32_t t) { return queries[row + t][column + k]; });
    out.keys[tile / 2][tile % 2][lane] =
        split_columns([&](uint32_t k, uint32_t t) { return keys[row + t][column + k]; });
    out.keys_by_step[tile][lane] = split_columns([&](uint32_t t, uint32_t i) { return keys[t][8 * tile + i]; });
  }

  const uint32_t t = threadIdx.x / kSteps;
  const uint32_t j = threadIdx.x % kSteps;
  float key_dot = 0;
  float query_dot = 0;
#pragma unroll 8
  for (uint32_t i = 0; i < kDeltaDim; i += 4) {
    const float4 key = load4(&keys[j][i]);
    key_dot = dot(load4(&keys[t][i]), key, key_dot);
    query_dot = dot(load4(&queries[t][i]), key, query_dot);
  }
  key_dots[t][j] = key_dot;
  query_dots[t][j] = query_dot;
  __syncthreads();

  for (uint32_t sharer = warp; warp < kHeadsAtOnce && sharer < heads.sharers(); sharer += kHeadsAtOnce) {
    const uint32_t head = heads.value_head(blockIdx.y, sharer);
    const bool real = first + j < end;
    prepare_head(real ? steps.rates.row(first + j)[head] : 1,
                 real ? steps.rates.row(first + j)[heads.value_heads + head] : 0, key_dots, query_dots, triangles[warp],
                 head_chunks(op, slot)[head]);
  }
}

template <typename Part>
__device__ inline void copy_part(Part& to, const Part& from) {
  constexpr uint32_t kPieces = sizeof(Part) / 16;
#pragma unroll
  for (uint32_t done = 0; done < kPieces; done += kScanThreads) {
    const uint32_t i = done + threadIdx.x;
    if (done + kScanThreads <= kPieces || i < kPieces) {
      copy_async(reinterpret_cast<uint4*>(&to) + i, reinterpret_cast<const uint4*>(&from) + i);
    }
  }
}

// A warp's 16 channels by 8 kTiles columns, as an mma sums them. Lane 4 g + p holds columns 2 p and 2 p + 1 of each
// tile: first of channel 2 g, then of channel 2 g + 1.
template <uint32_t kTiles>
using Sums = float[kTiles][4];

// The step that sums[half][i] stands for.
__device__ inline uint32_t own_step(uint32_t half, uint32_t i) { return 8 * half + threadIdx.x % 4 * 2 + i % 2; }

// Takes the state through a chunk. `channel` is the thread's first, within its block.
__device__ inline void advance(Sums<kDeltaDim / 8>& state, const Stage& stage, uint32_t channel, Sums<2>& y) {
  const uint32_t lane = threadIdx.x % 32;
  Sums<2> recalled[2] = {};  // the large products, and the small ones
  Sums<2> read[2] = {};
#pragma unroll
  for (uint32_t k = 0; k < kDeltaDim / 16; ++k) {
    const SplitTile part = split_sums(state[2 * k], state[2 * k + 1]);
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) {
      mma_split(recalled[0][half], recalled[1][half], part, stage.key.keys[k][half][lane]);
      mma_split(read[0][half], read[1][half], part, stage.key.queries[k][half][lane]);
    }
  }

  Sums<2> errors;
#pragma unroll
  for (uint32_t n = 0; n < 8; ++n) {
    const uint32_t half = n / 4;
    const uint32_t i = n % 4;
    const float decay = stage.head.since_start[own_step(half, i)];
    errors[half][i] =
        fmaf(-decay, recalled[0][half][i] + recalled[1][half][i], stage.values[own_step(half, i)][channel + i / 2]);
    y[half][i] = decay * (read[0][half][i] + read[1][half][i]);
  }
  const SplitTile split_errors = split_sums(errors[0], errors[1]);
  Sums<2> updates = {};
  Sums<2> lasting;
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    mma_split(updates[half], updates[half], split_errors, stage.head.inverse[half][lane]);
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i)
      lasting[half][i] = __fmul_rn(updates[half][i], stage.head.until_end[own_step(half, i)]);
  }

  const SplitTile split_lasting = split_sums(lasting[0], lasting[1]);
  const float kept = stage.head.since_start[kSteps - 1];
#pragma unroll
  for (uint32_t tile = 0; tile < kDeltaDim / 8; ++tile) {
#pragma unroll
    for (float& value : state[tile]) value *= kept;
    mma_split(state[tile], state[tile], split_lasting, stage.key.keys_by_step[tile][lane]);
  }
  const SplitTile split_updates = split_sums(updates[0], updates[1]);
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) mma_split(y[half], y[half], split_updates, stage.head.mixing[half][lane]);
}

// A block is kScanChannels of one run.
__global__ void __launch_bounds__(kScanThreads) delta_scan_chunks(DeltaChunkScan op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  Stage* const stages = reinterpret_cast<Stage*>(shared);
  const DeltaScan& scan = op.scan;
  const BatchRun run = batch->runs[blockIdx.y];
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t first_channel = blockIdx.x * kScanChannels;
  const uint32_t head = first_channel / kDeltaDim;
  const uint32_t channel = threadIdx.x / 4 * 2;

  const auto fetch = [&, slot = first_slot(*batch, blockIdx.y), key_head = scan.heads.key_head(head)](uint32_t chunk) {
    if (chunk * kSteps < steps) {
      Stage& to = stages[chunk % kStages];
      copy_part(to.key, key_chunks(op, slot + chunk)[key_head]);
      copy_part(to.head, head_chunks(op, slot + chunk)[head]);
      const uint32_t column = threadIdx.x % (kScanChannels / 4) * 4;
#pragma unroll
      for (uint32_t half = 0; half < 2; ++half) {
        const uint32_t t = 8 * half + threadIdx.x / (kScanChannels / 4);
        const uint32_t step = chunk * kSteps + t;
        const float* from = scan.steps.values.row(run.first_step + min(step, steps - 1)) + first_channel;
        copy_async(&to.values[t][column], from + column, step < steps);
      }
    }
    commit_copies();
  };

  wait_for_inputs();
  for (uint32_t chunk = 0; chunk + 1 < kStages; ++chunk) fetch(chunk);
  auto* stored =
      reinterpret_cast<float2*>(scan.state.row(run.lane) + (first_channel + channel) * kDeltaDim) + threadIdx.x % 4;
  Sums<kDeltaDim / 8> state = {};
  if (run.position > run.replay_rows) {
#pragma unroll
    for (uint32_t tile = 0; tile < kDeltaDim / 8; ++tile) {
      const float2 upper = __ldcs(stored + 4 * tile);
      const float2 lower = __ldcs(stored + 4 * tile + kDeltaDim / 2);
      state[tile][0] = upper.x;
      state[tile][1] = upper.y;
      state[tile][2] = lower.x;
      state[tile][3] = lower.y;
    }
  }

  for (uint32_t chunk = 0; chunk * kSteps < steps; ++chunk) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(chunk + kStages - 1);
    Sums<2> y;
    advance(state, stages[chunk % kStages], channel, y);
#pragma unroll
    for (uint32_t n = 0; n < 4; ++n) {
      const uint32_t step = chunk * kSteps + own_step(n / 2, n);
      if (step < run.replay_rows || step >= steps) continue;
      float* to = scan.output.row(run.first_row + step - run.replay_rows) + first_channel + channel;
      *reinterpret_cast<float2*>(to) = make_float2(y[n / 2][n % 2], y[n / 2][n % 2 + 2]);
    }
    if (min((chunk + 1) * kSteps, steps) != run.stored_steps(Role::kPrefill)) continue;
#pragma unroll
    for (uint32_t tile = 0; tile < kDeltaDim / 8; ++tile) {
      __stcs(stored + 4 * tile, make_float2(state[tile][0], state[tile][1]));
      __stcs(stored + 4 * tile + kDeltaDim / 2, make_float2(state[tile][2], state[tile][3]));
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaChunkScan& op) {
  const DeltaHeads& heads = op.scan.heads;
  const uint32_t slots = DeltaChunkScan::slots(pass.rows + (kSteps - 1) * pass.runs, pass.runs);
  launch<delta_prepare_chunks, kPrepareThreads>(queue, dim3(slots, heads.key_heads), op, pass.batch);
  launch<delta_scan_chunks, kScanThreads, kStages * sizeof(Stage)>(
      queue, dim3(heads.value_width() / kScanChannels, pass.runs), op, pass.batch);
}

}  // namespace tf::sdk::cuda
