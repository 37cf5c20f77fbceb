// The first kernel does all that does not depend on the state, for every chunk at once. The second walks each head
// through its chunks, with the state in the accumulators of the tensor cores.
#include "sdk/cuda/split.cuh"
#include "sdk/ops/mamba/chunk_scan.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSteps = kPrefillChunk;
constexpr uint32_t kState = MambaChunkScan::kStateSize;
constexpr uint32_t kPrepareThreads = kSteps * kSteps;
constexpr uint32_t kScanChannels = 64;  // a block's
constexpr uint32_t kScanThreads = 4 * kScanChannels;
constexpr uint32_t kStages = 4;
static_assert(kSteps == 16, "a chunk is one step of an mma");

// Both as split_columns() leaves them.
struct GroupChunk {
  uint4 c[kState / 16][2][32];  // [16 of the state, 8 steps, lane]
  uint4 b[kState / 8][32];      // [8 of the state, lane]
};
struct HeadChunk {
  uint4 mixing[2][32];     // [8 steps t, lane]: the weight of x[j] in y[t]
  float decayed[kSteps];   // d[0..t]
  float entering[kSteps];  // d[j+1..15] s[j]
};
static_assert(sizeof(GroupChunk) == MambaChunkScan::kGroupBytes && sizeof(HeadChunk) == MambaChunkScan::kHeadBytes);

struct Stage {
  GroupChunk group;
  HeadChunk head;
  float x[kSteps][kScanChannels + 4];  // the padding keeps the rows that a warp reads together in different banks
};

struct ScanMemory {
  Stage stages[kStages];
  float4 handed[2][kScanThreads];  // by the chunk's parity: what a thread is given towards its outputs
};

__device__ inline uint32_t first_chunk(const Batch& batch, uint32_t run) {
  return batch.runs[run].first_step / kSteps + run;
}

__device__ inline GroupChunk& group_chunk(const MambaChunkScan& op, uint32_t chunk, uint32_t group) {
  return reinterpret_cast<GroupChunk*>(op.chunks + chunk * op.chunk_bytes())[group];
}

__device__ inline HeadChunk& head_chunk(const MambaChunkScan& op, uint32_t chunk, uint32_t head) {
  return reinterpret_cast<HeadChunk*>(&group_chunk(op, chunk, op.scan.groups))[head];
}

// A block is one group of one chunk. Past a run's last step nothing decays, and nothing enters.
__global__ void __launch_bounds__(kPrepareThreads) mamba_prepare_chunks(MambaChunkScan op, const Batch* batch) {
  constexpr uint32_t kHeadsAtOnce = kPrepareThreads / 64;
  __shared__ __align__(16) float b[kSteps][kState + 4];
  __shared__ __align__(16) float c[kSteps][kState + 4];
  __shared__ float dots[kSteps][kSteps + 1];
  __shared__ float2 timings[kHeadsAtOnce][kSteps];  // step size, decay

  const MambaScan& scan = op.scan;
  const uint32_t chunk = blockIdx.x;
  uint32_t index = 0;
  for (uint32_t stride = kMaxLanes / 2; stride > 0; stride /= 2) {
    if (index + stride < batch->run_count && first_chunk(*batch, index + stride) <= chunk) index += stride;
  }
  const BatchRun& run = batch->runs[index];
  const uint32_t first = (chunk - first_chunk(*batch, index)) * kSteps;
  wait_for_inputs();
  if (first >= run.replay_rows + run.rows) return;
  const uint32_t count = min(run.replay_rows + run.rows - first, kSteps);
  const float* steps = scan.steps.row(run.first_step + first);
  const uint32_t group_heads = scan.heads / scan.groups;
  const HeadColumns columns(scan, blockIdx.y * group_heads);

  for (uint32_t i = threadIdx.x; i < kSteps * kState / 4; i += kPrepareThreads) {
    const uint32_t step = i / (kState / 4);
    const uint32_t column = i % (kState / 4) * 4;
    const float* from = steps + step * scan.steps.stride + column;
    *reinterpret_cast<float4*>(&b[step][column]) = step < count ? load4(from + columns.b) : float4{};
    *reinterpret_cast<float4*>(&c[step][column]) = step < count ? load4(from + columns.c) : float4{};
  }
  __syncthreads();

  float dot = 0;
  for (uint32_t n = 0; n < kState; n += 4) {
    const float4 left = load4(&c[threadIdx.x / kSteps][n]);
    const float4 right = load4(&b[threadIdx.x % kSteps][n]);
    dot = fmaf(left.w, right.w, fmaf(left.z, right.z, fmaf(left.y, right.y, fmaf(left.x, right.x, dot))));
  }
  dots[threadIdx.x / kSteps][threadIdx.x % kSteps] = dot;

  const uint32_t lane = threadIdx.x % 32;
  GroupChunk& group = group_chunk(op, chunk, blockIdx.y);
  for (uint32_t tile = threadIdx.x / 32; tile < kState / 8; tile += kPrepareThreads / 32) {
    group.c[tile / 2][tile % 2][lane] =
        split_columns([&](uint32_t k, uint32_t step) { return c[tile % 2 * 8 + step][tile / 2 * 16 + k]; });
    group.b[tile][lane] = split_columns([&](uint32_t step, uint32_t k) { return b[step][tile * 8 + k]; });
  }

  // Two warps take a head.
  const uint32_t own = threadIdx.x % 64;
  float2(&timing)[kSteps] = timings[threadIdx.x / 64];
  // `value` times d[from..to].
  const auto decay = [&](float value, uint32_t from, uint32_t to) {
#pragma unroll
    for (uint32_t step = 0; step < kSteps; ++step) value *= step >= from && step <= to ? timing[step].y : 1;
    return value;
  };
  for (uint32_t done = 0; done < group_heads; done += kHeadsAtOnce) {
    const bool has_head = done + threadIdx.x / 64 < group_heads;
    const uint32_t head = blockIdx.y * group_heads + done + threadIdx.x / 64;
    __syncthreads();
    if (has_head && own < kSteps) {
      const float* given = steps + own * scan.steps.stride + columns.end + 4 * head;
      timing[own] = own < count ? *reinterpret_cast<const float2*>(given) : make_float2(0, 1);
    }
    __syncthreads();
    if (!has_head) continue;
    HeadChunk& out = head_chunk(op, chunk, head);
    out.mixing[own / 32][lane] = split_columns([&](uint32_t j, uint32_t column) {
      const uint32_t t = own / 32 * 8 + column;
      return j <= t ? decay(timing[j].x, j + 1, t) * dots[t][j] : 0;
    });
    if (own < kSteps) out.decayed[own] = decay(1, 0, own);
    if (own >= 32 && lane < kSteps) out.entering[lane] = decay(timing[lane].x, lane + 1, kSteps - 1);
  }
}

// Brings a block's chunks to shared memory, in order.
class ChunkFetcher {
 public:
  __device__ ChunkFetcher(const MambaChunkScan& op, const Batch& batch) : chunk_bytes_(op.chunk_bytes()) {
    const MambaScan& scan = op.scan;
    const BatchRun& run = batch.runs[blockIdx.y];
    const uint32_t first = first_chunk(batch, blockIdx.y);
    const uint32_t channel = blockIdx.z * kScanChannels + threadIdx.x % 16 * 4;
    group_ =
        reinterpret_cast<const uint4*>(&group_chunk(op, first, blockIdx.x / (scan.heads / scan.groups))) + threadIdx.x;
    head_ = reinterpret_cast<const uint4*>(&head_chunk(op, first, blockIdx.x)) + threadIdx.x;
    x_ = scan.steps.row(run.first_step + threadIdx.x / 16) + blockIdx.x * scan.head_dim + channel;
    x_stride_ = kSteps * scan.steps.stride;
    steps_left_ = run.replay_rows + run.rows;
    own_step_ = channel < scan.head_dim ? threadIdx.x / 16 : INT32_MAX;
  }

  // One group of copies, which is empty past the end.
  __device__ void fetch(Stage& stage) {
    if (steps_left_ > 0) {
#pragma unroll
      for (uint32_t i = 0; i < sizeof(GroupChunk) / 16; i += kScanThreads) {
        copy_async(reinterpret_cast<uint4*>(&stage.group) + threadIdx.x + i, group_ + i);
      }
      if (threadIdx.x < sizeof(HeadChunk) / 16) copy_async(reinterpret_cast<uint4*>(&stage.head) + threadIdx.x, head_);
      copy_async(&stage.x[threadIdx.x / 16][threadIdx.x % 16 * 4], x_, own_step_ < steps_left_);
    }
    commit_copies();
    group_ += chunk_bytes_ / 16;
    head_ += chunk_bytes_ / 16;
    x_ += x_stride_;
    steps_left_ -= kSteps;
  }

 private:
  const uint32_t chunk_bytes_;
  const uint4* group_;
  const uint4* head_;
  const float* x_;
  uint32_t x_stride_;
  int steps_left_;
  int own_step_;  // of a chunk, whose x this thread copies
};

using StateHalf = float[kState / 16][4];

// Takes a warp's half of the state through one chunk. `own` and `other` get what it gives to the outputs of the steps
// of the same half, and of the other one.
__device__ inline void scan_chunk(const Stage& stage, uint32_t half, uint32_t channel, float skip, StateHalf& state,
                                  float (&own)[4], float (&other)[4]) {
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t pair = lane % 4 * 2;
  // What the state before the chunk gives.
  float sums[2][2][4] = {};
#pragma unroll
  for (uint32_t k = 0; k < kState / 32; ++k) {
    const SplitTile a = split_sums(state[2 * k], state[2 * k + 1]);
#pragma unroll
    for (uint32_t i = 0; i < 2; ++i) {
      mma_split(sums[i][0], sums[i][1], a, stage.group.c[half * kState / 32 + k][half ^ i][lane]);
    }
  }

  float2 x[4];
  float entering[4];
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) {
    const uint32_t step = i / 2 * 8 + pair + i % 2;
    x[i] = *reinterpret_cast<const float2*>(&stage.x[step][channel]);
    entering[i] = stage.head.entering[step];
  }
  const auto split_x = [&](const float(&by)[4]) {
    return split_sums({x[0].x * by[0], x[1].x * by[1], x[0].y * by[0], x[1].y * by[1]},
                      {x[2].x * by[2], x[3].x * by[3], x[2].y * by[2], x[3].y * by[3]});
  };
  const SplitTile entered = split_x(entering);
  const float kept = stage.head.decayed[kSteps - 1];
#pragma unroll
  for (uint32_t tile = 0; tile < kState / 16; ++tile) {
#pragma unroll
    for (float& value : state[tile]) value *= kept;
    mma_split(state[tile], state[tile], entered, stage.group.b[half * kState / 16 + tile][lane]);
  }

#pragma unroll
  for (uint32_t i = 0; i < 8; ++i) {
    const float(&parts)[2][4] = sums[i / 4];
    (i < 4 ? own : other)[i % 4] =
        (parts[0][i % 4] + parts[1][i % 4]) * stage.head.decayed[8 * (half ^ i / 4) + pair + i % 2];
  }
  // What the chunk's own steps give.
  mma_split(own, own, split_x({1, 1, 1, 1}), stage.head.mixing[half][lane]);
#pragma unroll
  for (uint32_t i = 0; i < 2; ++i) {
    const float2 skipped = half == 0 ? x[i] : x[2 + i];
    own[i] = fmaf(skip, skipped.x, own[i]);
    own[2 + i] = fmaf(skip, skipped.y, own[2 + i]);
  }
}

// A block is 64 channels of one head of one run. A long prompt has one block an SM, so two warps share every 16
// channels: each has half of the state's columns, and writes half of a chunk's steps. Lane 4 g + q holds channels 2 g
// and 2 g + 1: of the state, columns 2 q and 2 q + 1 of every 8, and of x and y, steps 2 q and 2 q + 1 of every 8.
__global__ void __launch_bounds__(kScanThreads, 2) mamba_scan_chunks(MambaChunkScan op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  auto& memory = *reinterpret_cast<ScanMemory*>(shared);
  const MambaScan& scan = op.scan;
  const BatchRun run = batch->runs[blockIdx.y];
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t stored_steps = run.stored_steps(Role::kPrefill);
  const uint32_t half = threadIdx.x / (kScanThreads / 2);
  const uint32_t channel = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4 * 2;
  const uint32_t pair = threadIdx.x % 4 * 2;
  const bool is_real = blockIdx.z * kScanChannels + channel < scan.head_dim;
  const uint32_t column = blockIdx.x * scan.head_dim + blockIdx.z * kScanChannels + channel;
  const float skip = scan.skip[blockIdx.x];
  ChunkFetcher fetcher(op, *batch);

  wait_for_inputs();
  for (uint32_t chunk = 0; chunk + 1 < kStages; ++chunk) fetcher.fetch(memory.stages[chunk]);
  float* stored = scan.state.row(run.lane) + column * kState + half * kState / 2 + pair;
  StateHalf state = {};
  const auto for_each_stored = [&](auto use) {
#pragma unroll
    for (uint32_t i = 0; i < kState / 8; ++i) {
      use(state[i / 2][i % 2 * 2], state[i / 2][i % 2 * 2 + 1],
          reinterpret_cast<float2*>(stored + i % 2 * kState + i / 2 * 8));
    }
  };
  if (is_real && run.position > run.replay_rows) {
    for_each_stored([](float& first, float& second, const float2* at) {
      const float2 values = __ldcs(at);
      first = values.x;
      second = values.y;
    });
  }

  // A chunk's outputs are written after the next one's barrier, which so serves the two warps' exchange as well.
  float own[4];
  uint32_t row = 8 * half + pair - run.replay_rows;  // a replayed step's wraps
  float* output = scan.output.row(run.first_row) + column + ptrdiff_t{scan.output.stride} * static_cast<int>(row);
  const uint32_t rows = is_real ? run.rows : 0;
#pragma unroll 1
  for (uint32_t chunk = 0;; ++chunk) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetcher.fetch(memory.stages[(chunk + kStages - 1) % kStages]);
    if (chunk > 0) {
      const float4 given = memory.handed[(chunk - 1) % 2][threadIdx.x];
      if (row < rows) *reinterpret_cast<float2*>(output) = {own[0] + given.x, own[2] + given.z};
      if (row + 1 < rows)
        *reinterpret_cast<float2*>(output + scan.output.stride) = {own[1] + given.y, own[3] + given.w};
      row += kSteps;
      output += kSteps * scan.output.stride;
    }
    if (chunk * kSteps >= steps) break;

    float other[4];
    scan_chunk(memory.stages[chunk % kStages], half, channel, skip, state, own, other);
    memory.handed[chunk % 2][threadIdx.x ^ kScanThreads / 2] = {other[0], other[1], other[2], other[3]};
    if (is_real && min((chunk + 1) * kSteps, steps) == stored_steps) {
      for_each_stored([](float first, float second, float2* at) { __stcs(at, make_float2(first, second)); });
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaChunkScan& op) {
  const MambaScan& scan = op.scan;
  const uint32_t chunks = MambaChunkScan::most_chunks(pass.rows + (kSteps - 1) * pass.runs, pass.runs);
  launch<mamba_prepare_chunks, kPrepareThreads>(queue, dim3(chunks, scan.groups), op, pass.batch);
  launch<mamba_scan_chunks, kScanThreads, sizeof(ScanMemory)>(
      queue, dim3(scan.heads, pass.runs, divide_up(scan.head_dim, kScanChannels)), op, pass.batch);
}

}  // namespace tf::sdk::cuda
