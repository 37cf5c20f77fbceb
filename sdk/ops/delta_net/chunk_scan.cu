// delta_prepare_chunks does what needs no state, for all chunks at once. delta_scan_chunks then takes each channel
// through its chunks. Channels are the rows of every product, so one mma's sums are the next one's operand as they lie.
#include "sdk/cuda/barriers.cuh"
#include "sdk/cuda/split.cuh"
#include "sdk/ops/delta_net/chunk_scan.h"
#include "sdk/ops/delta_net/quads.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSteps = kPrefillChunk;
static_assert(kSteps == 16, "a chunk is one step of an mma");
constexpr uint32_t kPrepareThreads = kSteps * kSteps;
constexpr uint32_t kHeadsAtOnce = 4;
// A prompt's time is one warp's chain, so a block has few channels, and two warps share 16: each has one side of their
// state's columns. Four such warps have a tensor core each, and as many again move their inputs and outputs.
constexpr uint32_t kScanChannels = 32;
constexpr uint32_t kScanWarps = kScanChannels / 16 * 2;
constexpr uint32_t kMovers = 32 * kScanWarps;
constexpr uint32_t kScanThreads = 2 * kMovers;
constexpr uint32_t kSideTiles = kDeltaDim / 8 / 2;
constexpr uint32_t kStages = 4;

// Eight columns of a chunk's queries or keys, as four of ldmatrix's matrices: each step's high parts, then the low.
using SplitColumns = uint4[2][kSteps];
struct KeyChunk {
  SplitColumns queries[kDeltaDim / 8];
  SplitColumns keys[kDeltaDim / 8];
};
// A triangle's inner index is the lane, and its outer one picks eight steps.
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

// What the scanning warps hand over, for even and odd chunks: each one's part of two sums over the state's columns.
struct Parts {
  float4 recalled[kScanWarps][2][32];
  float4 y[kScanWarps][2][32];  // first the eight steps that the warp's side picks, then the others
};

struct ScanShared {
  Stage stages[kStages];
  Parts parts[2];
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

__device__ inline void split_eight(const float* values, uint32_t step, SplitColumns& out) {
  const float4 left = load4(values);
  const float4 right = load4(values + 4);
  const uint2 pairs[4] = {split_pair(left.x, left.y), split_pair(left.z, left.w), split_pair(right.x, right.y),
                          split_pair(right.z, right.w)};
  out[0][step] = make_uint4(pairs[0].x, pairs[1].x, pairs[2].x, pairs[3].x);
  out[1][step] = make_uint4(pairs[0].y, pairs[1].y, pairs[2].y, pairs[3].y);
}

using Vectors = float[kSteps][kDeltaDim + 4];

// For a whole block. Reading shared memory is what takes the time, so a thread takes two steps by two, and a quarter of
// their columns.
__device__ inline void find_dots(const Vectors& keys, const Vectors& queries, Square& key_dots, Square& query_dots) {
  const uint32_t t = threadIdx.x / 32;
  const uint32_t j = threadIdx.x % 32 / 4;
  const uint32_t quarter = threadIdx.x % 4;
  float dots[2][4] = {};  // of keys, then of queries
#pragma unroll 2
  for (uint32_t i = 0; i < kDeltaDim / 16; ++i) {
    const uint32_t column = i / 2 * 32 + 8 * quarter + i % 2 * 4;  // neighbouring steps read different banks
#pragma unroll
    for (uint32_t n = 0; n < 4; ++n) {
      const float4 key = load4(&keys[j + n % 2 * 8][column]);
      dots[0][n] = dot(load4(&keys[t + n / 2 * 8][column]), key, dots[0][n]);
      dots[1][n] = dot(load4(&queries[t + n / 2 * 8][column]), key, dots[1][n]);
    }
  }
#pragma unroll
  for (uint32_t n = 0; n < 8; ++n) {
    float sum = dots[n / 4][n % 4];
    sum += __shfl_xor_sync(kWholeWarp, sum, 1);
    sum += __shfl_xor_sync(kWholeWarp, sum, 2);
    if (quarter == 0) (n < 4 ? key_dots : query_dots)[t + n % 4 / 2 * 8][j + n % 2 * 8] = sum;
  }
}

// A block is one key head of one slot. Past a run's last step nothing decays, and nothing enters.
__global__ void __launch_bounds__(kPrepareThreads) delta_prepare_chunks(DeltaChunkScan op, const Batch* batch) {
  __shared__ __align__(16) Vectors queries;
  __shared__ __align__(16) Vectors keys;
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

  static_assert(kDeltaDim / 8 * kSteps == kPrepareThreads);
  const uint32_t tile = threadIdx.x / kSteps;
  const uint32_t j = threadIdx.x % kSteps;
  KeyChunk& out = key_chunks(op, slot)[blockIdx.y];
  split_eight(&queries[j][8 * tile], j, out.queries[tile]);
  split_eight(&keys[j][8 * tile], j, out.keys[tile]);
  find_dots(keys, queries, key_dots, query_dots);
  __syncthreads();

  for (uint32_t sharer = warp; warp < kHeadsAtOnce && sharer < heads.sharers(); sharer += kHeadsAtOnce) {
    const uint32_t head = heads.value_head(blockIdx.y, sharer);
    const bool real = first + j < end;
    prepare_head(real ? steps.rates.row(first + j)[head] : 1,
                 real ? steps.rates.row(first + j)[heads.value_heads + head] : 0, key_dots, query_dots, triangles[warp],
                 head_chunks(op, slot)[head]);
  }
}

// All of a block's warps meet before the first chunk, in the middle of each, and after the last.
__device__ inline void meet() { sync_named(1, kScanThreads); }

// What a scanning thread and the mover with the same index both need.
struct ScanPlace {
  uint32_t thread = threadIdx.x % kMovers;
  uint32_t warp = thread / 32;
  uint32_t lane = thread % 32;
  uint32_t side = warp % 2;
  uint32_t channel = warp / 2 * 16 + lane / 4 * 2;  // the first of two, within the block
  uint32_t first_channel = blockIdx.x * kScanChannels;

  // The first of its two steps among eight.
  __device__ uint32_t step(uint32_t half) const { return 8 * half + lane % 4 * 2; }
};

template <typename Part>
__device__ inline void copy_part(Part& to, const Part& from, uint32_t thread) {
  constexpr uint32_t kPieces = sizeof(Part) / 16;
#pragma unroll
  for (uint32_t done = 0; done < kPieces; done += kMovers) {
    if (done + kMovers <= kPieces || done + thread < kPieces) {
      copy_async(reinterpret_cast<uint4*>(&to) + thread + done, reinterpret_cast<const uint4*>(&from) + thread + done);
    }
  }
}

// At a chunk's meeting the next one has landed, and the one before has left its stage free and its outputs whole.
__device__ inline void move_chunks(const DeltaChunkScan& op, const BatchRun& run, uint32_t slot, ScanShared& shared) {
  const ScanPlace own;
  const DeltaScan& scan = op.scan;
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t head = own.first_channel / kDeltaDim;
  const auto fetch = [&, key_head = scan.heads.key_head(head)](uint32_t chunk) {
    if (chunk * kSteps < steps) {
      Stage& to = shared.stages[chunk % kStages];
      copy_part(to.key, key_chunks(op, slot + chunk)[key_head], own.thread);
      copy_part(to.head, head_chunks(op, slot + chunk)[head], own.thread);
      static_assert(kSteps * kScanChannels == 4 * kMovers);
      const uint32_t column = own.thread % (kScanChannels / 4) * 4;
      const uint32_t t = own.thread / (kScanChannels / 4);
      const uint32_t step = chunk * kSteps + t;
      const float* from = scan.steps.values.row(run.first_step + min(step, steps - 1)) + own.first_channel;
      copy_async(&to.values[t][column], from + column, step < steps);
    }
    commit_copies();
  };
  const auto put = [&](uint32_t step, float first, float second) {
    if (step < run.replay_rows || step >= steps) return;
    float* to = scan.output.row(run.first_row + step - run.replay_rows) + own.first_channel + own.channel;
    *reinterpret_cast<float2*>(to) = make_float2(first, second);
  };

  for (uint32_t chunk = 0; chunk + 1 < kStages; ++chunk) fetch(chunk);
  wait_for_copies<kStages - 2>();
  meet();
  for (uint32_t chunk = 0; chunk <= divide_up(steps, kSteps); ++chunk) {
    wait_for_copies<kStages - 3>();
    meet();
    fetch(chunk + kStages - 1);
    if (chunk == 0) continue;
    const Parts& parts = shared.parts[(chunk - 1) % 2];
    const float4 a = parts.y[own.warp][0][own.lane];
    const float4 b = parts.y[own.warp ^ 1][1][own.lane];
    const uint32_t step = (chunk - 1) * kSteps + own.step(own.side);
    put(step, a.x + b.x, a.z + b.z);
    put(step + 1, a.y + b.y, a.w + b.w);
  }
}

// A warp's 16 channels by 8 kTiles columns, as an mma sums them. Lane 4 g + p holds columns 2 p and 2 p + 1 of each
// tile: first of channel 2 g, then of channel 2 g + 1.
template <uint32_t kTiles>
using Sums = float[kTiles][4];

__device__ inline float2 load2(const float& first) { return reinterpret_cast<const float2&>(first); }

// The dots of a side of the state with the same side of each step's vector. dots[i] is of the steps' half i ^ swap.
__device__ inline void dot_side(const SplitTile (&state)[kSideTiles / 2], const SplitColumns* vectors, uint32_t swap,
                                Sums<2>& dots) {
  const uint32_t lane = threadIdx.x % 32;
  Sums<2> large = {};
  Sums<2> small = {};
  const SplitColumns& first = vectors[lane / 8 % 2];
  const uint32_t rows[2] = {shared_address(&first[lane / 16][8 * swap + lane % 8]),
                            shared_address(&first[lane / 16][8 * (1 - swap) + lane % 8])};
#pragma unroll
  for (uint32_t k = 0; k < kSideTiles / 2; ++k) {
#pragma unroll
    for (uint32_t i = 0; i < 2; ++i) {
      mma_split(large[i], small[i], state[k], load_fragments(rows[i] + 2 * k * uint32_t{sizeof(SplitColumns)}));
    }
  }
#pragma unroll
  for (uint32_t n = 0; n < 8; ++n) dots[n / 4][n % 4] = large[n / 4][n % 4] + small[n / 4][n % 4];
}

// Multiplies each sum by its step's factor.
__device__ inline void scale_steps(const float (&sums)[4], float2 factors, float (&scaled)[4]) {
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) scaled[i] = __fmul_rn(sums[i], i % 2 == 0 ? factors.x : factors.y);
}

__device__ inline float4 as_float4(const float (&sums)[4]) { return make_float4(sums[0], sums[1], sums[2], sums[3]); }

// Takes a side of the state through a chunk. Both sides work out the same updates.
__device__ inline void advance(Sums<kSideTiles>& state, const Stage& stage, const ScanPlace& own, Parts& parts) {
  const SplitColumns* keys = stage.key.keys + own.side * kSideTiles;
  SplitTile before[kSideTiles / 2];
#pragma unroll
  for (uint32_t k = 0; k < kSideTiles / 2; ++k) before[k] = split_sums(state[2 * k], state[2 * k + 1]);
  Sums<2> recalled;
  dot_side(before, keys, 0, recalled);
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) parts.recalled[own.warp][half][own.lane] = as_float4(recalled[half]);
  meet();

  Sums<2> errors;
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    const float4 other = parts.recalled[own.warp ^ 1][half][own.lane];
    const float2 decays = load2(stage.head.since_start[own.step(half)]);
    const float2 first = load2(stage.values[own.step(half)][own.channel]);
    const float2 second = load2(stage.values[own.step(half) + 1][own.channel]);
    errors[half][0] = fmaf(-decays.x, recalled[half][0] + other.x, first.x);
    errors[half][1] = fmaf(-decays.y, recalled[half][1] + other.y, second.x);
    errors[half][2] = fmaf(-decays.x, recalled[half][2] + other.z, first.y);
    errors[half][3] = fmaf(-decays.y, recalled[half][3] + other.w, second.y);
  }
  // The next chunk needs nothing of the outputs, so their products fill the waits of the updates.
  Sums<2> y;
  dot_side(before, stage.key.queries + own.side * kSideTiles, own.side, y);

  const SplitTile split_errors = split_sums(errors[0], errors[1]);
  Sums<2> updates = {};
  Sums<2> lasting;
#pragma unroll
  for (uint32_t half = 0; half < 2; ++half) {
    mma_split(updates[half], updates[half], split_errors, stage.head.inverse[half][own.lane]);
    scale_steps(updates[half], load2(stage.head.until_end[own.step(half)]), lasting[half]);
    scale_steps(y[half], load2(stage.head.since_start[own.step(half ^ own.side)]), y[half]);
  }

  const SplitTile split_lasting = split_sums(lasting[0], lasting[1]);
  const float kept = stage.head.since_start[kSteps - 1];
#pragma unroll
  for (uint32_t tile = 0; tile < kSideTiles; ++tile) {
#pragma unroll
    for (float& value : state[tile]) value *= kept;
    const uint4 by_step = load_fragments_transposed(&keys[tile][own.lane / kSteps][own.lane % kSteps]);
    mma_split(state[tile], state[tile], split_lasting, by_step);
  }
  mma_split(y[0], y[0], split_sums(updates[0], updates[1]), stage.head.mixing[own.side][own.lane]);
#pragma unroll
  for (uint32_t i = 0; i < 2; ++i) parts.y[own.warp][i][own.lane] = as_float4(y[i]);
}

__device__ inline void scan_chunks(const DeltaScan& scan, const BatchRun& run, ScanShared& shared) {
  const ScanPlace own;
  const uint32_t steps = run.replay_rows + run.rows;
  float* const channel = scan.state.row(run.lane) + (own.first_channel + own.channel) * kDeltaDim;
  auto* stored = reinterpret_cast<float2*>(channel + own.side * kDeltaDim / 2) + own.lane % 4;
  Sums<kSideTiles> state = {};
  if (run.position > run.replay_rows) {
#pragma unroll
    for (uint32_t tile = 0; tile < kSideTiles; ++tile) {
      const float2 upper = __ldcs(stored + 4 * tile);
      const float2 lower = __ldcs(stored + 4 * tile + kDeltaDim / 2);
      state[tile][0] = upper.x;
      state[tile][1] = upper.y;
      state[tile][2] = lower.x;
      state[tile][3] = lower.y;
    }
  }

  meet();
  for (uint32_t chunk = 0; chunk * kSteps < steps; ++chunk) {
    advance(state, shared.stages[chunk % kStages], own, shared.parts[chunk % 2]);
    if (min((chunk + 1) * kSteps, steps) != run.stored_steps(Role::kPrefill)) continue;
#pragma unroll
    for (uint32_t tile = 0; tile < kSideTiles; ++tile) {
      __stcs(stored + 4 * tile, make_float2(state[tile][0], state[tile][1]));
      __stcs(stored + 4 * tile + kDeltaDim / 2, make_float2(state[tile][2], state[tile][3]));
    }
  }
  meet();
}

// A block is kScanChannels of one run.
__global__ void __launch_bounds__(kScanThreads, 2) delta_scan_chunks(DeltaChunkScan op, const Batch* batch) {
  extern __shared__ uint4 memory[];
  ScanShared& shared = *reinterpret_cast<ScanShared*>(memory);
  const BatchRun run = batch->runs[blockIdx.y];
  const uint32_t slot = first_slot(*batch, blockIdx.y);
  wait_for_inputs();
  if (threadIdx.x < kMovers) return move_chunks(op, run, slot, shared);
  scan_chunks(op.scan, run, shared);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaChunkScan& op) {
  const DeltaHeads& heads = op.scan.heads;
  const uint32_t slots = DeltaChunkScan::slots(pass.rows + (kSteps - 1) * pass.runs, pass.runs);
  launch<delta_prepare_chunks, kPrepareThreads>(queue, dim3(slots, heads.key_heads), op, pass.batch);
  launch<delta_scan_chunks, kScanThreads, sizeof(ScanShared)>(
      queue, dim3(heads.value_width() / kScanChannels, pass.runs), op, pass.batch);
}

}  // namespace tf::sdk::cuda
