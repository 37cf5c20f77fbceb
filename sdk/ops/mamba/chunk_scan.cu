// The first kernel does all that does not depend on the state, for every chunk at once. The second walks each head
// through its chunks, with the state in the accumulators of the tensor cores.
#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/mamba/chunk_scan.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kSteps = kPrefillChunk;
constexpr uint32_t kState = MambaChunkScan::kStateSize;
constexpr uint32_t kPrepareThreads = kSteps * kSteps;
constexpr uint32_t kMostThreads = 2 * kMaxMambaHeadDim;
constexpr uint32_t kStages = 3;
static_assert(kSteps == 16, "a chunk is one step of an mma");

// A fragment is a thread's two words of an mma's 8-column operand: their high parts, then their low parts.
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

// x follows, [kSteps, x_pitch].
struct Stage {
  GroupChunk group;
  HeadChunk head;
};

// It keeps the rows that a warp reads together in different banks.
__host__ __device__ constexpr uint32_t x_pitch(uint32_t head_dim) { return head_dim + 4; }
__host__ __device__ constexpr uint32_t stage_bytes(uint32_t head_dim) {
  return sizeof(Stage) + kSteps * x_pitch(head_dim) * sizeof(float);
}

struct Split {
  uint32_t high;
  uint32_t low;
};

__device__ inline Split split(float first, float second) {
  const uint32_t high = pack_bf16(first, second);
  return {high, pack_bf16(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000U))};
}

// value(k) is term k of the column that this lane holds.
template <typename Value>
__device__ inline uint4 fragment(uint32_t lane, Value value) {
  const uint32_t k = lane % 4 * 2;
  const Split first = split(value(k), value(k + 1));
  const Split second = split(value(k + 8), value(k + 9));
  return make_uint4(first.high, second.high, first.low, second.low);
}

// The three products that matter of two split operands, each into its own sums.
__device__ inline void mma_split(float (&high)[4], float (&low_a)[4], float (&low_b)[4], const Split (&a)[4], uint4 b) {
  mma(low_a, a[0].low, a[1].low, a[2].low, a[3].low, b.x, b.y);
  mma(low_b, a[0].high, a[1].high, a[2].high, a[3].high, b.z, b.w);
  mma(high, a[0].high, a[1].high, a[2].high, a[3].high, b.x, b.y);
}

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
        fragment(lane, [&](uint32_t k) { return c[tile % 2 * 8 + lane / 4][tile / 2 * 16 + k]; });
    group.b[tile][lane] = fragment(lane, [&](uint32_t k) { return b[k][tile * 8 + lane / 4]; });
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
    const uint32_t t = own / 4;
    out.mixing[own / 32][lane] =
        fragment(lane, [&](uint32_t j) { return j <= t ? decay(timing[j].x, j + 1, t) * dots[t][j] : 0; });
    if (own < kSteps) out.decayed[own] = decay(1, 0, own);
    if (own >= 32 && lane < kSteps) out.entering[lane] = decay(timing[lane].x, lane + 1, kSteps - 1);
  }
}

// A block is one head of one run, and a warp 16 of its channels. Lane 4 g + q holds channels 2 g and 2 g + 1: of the
// state, columns 2 q and 2 q + 1 of every 8, and of x and y, steps 2 q and 2 q + 1 of every 8.
__global__ void __launch_bounds__(kMostThreads) mamba_scan_chunks(MambaChunkScan op, const Batch* batch) {
  extern __shared__ uint4 shared[];
  const MambaScan& scan = op.scan;
  const BatchRun& run = batch->runs[blockIdx.y];
  const uint32_t head = blockIdx.x;
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t stored_steps = run.stored_steps(Role::kPrefill);
  const uint32_t chunks = divide_up(steps, kSteps);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t channel = threadIdx.x / 32 * 16 + lane / 4 * 2;
  const uint32_t pair = lane % 4 * 2;
  const uint32_t pitch = x_pitch(scan.head_dim);
  const float skip = scan.skip[head];

  const auto stage_of = [&](uint32_t chunk) { return shared + chunk % kStages * (stage_bytes(scan.head_dim) / 16); };
  const auto fetch = [&, base = first_chunk(*batch, blockIdx.y),
                      group = head / (scan.heads / scan.groups)](uint32_t chunk) {
    if (chunk >= chunks) return commit_copies();
    uint4* to = stage_of(chunk);
    const auto* of_group = reinterpret_cast<const uint4*>(&group_chunk(op, base + chunk, group));
    const auto* of_head = reinterpret_cast<const uint4*>(&head_chunk(op, base + chunk, head));
    for (uint32_t i = threadIdx.x; i < sizeof(GroupChunk) / 16; i += blockDim.x) copy_async(to + i, of_group + i);
    to += sizeof(GroupChunk) / 16;
    for (uint32_t i = threadIdx.x; i < sizeof(HeadChunk) / 16; i += blockDim.x) copy_async(to + i, of_head + i);
    to += sizeof(HeadChunk) / 16;
    // Each warp fetches its own channels.
    for (uint32_t step = lane / 4; step < kSteps; step += 8) {
      const uint32_t quad = threadIdx.x / 32 * 4 + lane % 4;
      const uint32_t wanted = chunk * kSteps + step;
      const float* x = scan.steps.row(run.first_step + min(wanted, steps - 1)) + head * scan.head_dim;
      copy_async(to + step * pitch / 4 + quad, x + 4 * quad, wanted < steps);
    }
    commit_copies();
  };

  wait_for_inputs();
  for (uint32_t chunk = 0; chunk + 1 < kStages; ++chunk) fetch(chunk);
  float* stored = scan.state.row(run.lane) + (head * scan.head_dim + channel) * kState + pair;
  float state[kState / 8][4] = {};
  const auto for_each_stored = [&](auto use) {
#pragma unroll
    for (uint32_t i = 0; i < kState / 4; ++i) {
      use(state[i / 2][i % 2 * 2], state[i / 2][i % 2 * 2 + 1],
          reinterpret_cast<float2*>(stored + i % 2 * kState + i / 2 * 8));
    }
  };
  if (run.position > run.replay_rows) {
    for_each_stored([](float& first, float& second, const float2* at) {
      const float2 values = __ldcs(at);
      first = values.x;
      second = values.y;
    });
  }

  for (uint32_t chunk = 0; chunk < chunks; ++chunk) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(chunk + kStages - 1);
    const Stage& stage = *reinterpret_cast<const Stage*>(stage_of(chunk));

    // What the state before the chunk gives.
    float sums[2][3][4] = {};
#pragma unroll
    for (uint32_t k = 0; k < kState / 16; ++k) {
      const float(&left)[4] = state[2 * k];
      const float(&right)[4] = state[2 * k + 1];
      const Split a[4] = {split(left[0], left[1]), split(left[2], left[3]), split(right[0], right[1]),
                          split(right[2], right[3])};
#pragma unroll
      for (uint32_t half = 0; half < 2; ++half)
        mma_split(sums[half][0], sums[half][1], sums[half][2], a, stage.group.c[k][half][lane]);
    }

    float2 x[4];
    float entering[4];
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) {
      const uint32_t step = i / 2 * 8 + pair + i % 2;
      x[i] = *reinterpret_cast<const float2*>(reinterpret_cast<const float*>(&stage + 1) + step * pitch + channel);
      entering[i] = stage.head.entering[step];
    }
    const Split entered[4] = {
        split(x[0].x * entering[0], x[1].x * entering[1]), split(x[0].y * entering[0], x[1].y * entering[1]),
        split(x[2].x * entering[2], x[3].x * entering[3]), split(x[2].y * entering[2], x[3].y * entering[3])};
    const float kept = stage.head.decayed[kSteps - 1];
#pragma unroll
    for (uint32_t tile = 0; tile < kState / 8; ++tile) {
#pragma unroll
      for (float& value : state[tile]) value *= kept;
      mma_split(state[tile], state[tile], state[tile], entered, stage.group.b[tile][lane]);
    }

    // What the chunk's own steps give.
    const Split own[4] = {split(x[0].x, x[1].x), split(x[0].y, x[1].y), split(x[2].x, x[3].x), split(x[2].y, x[3].y)};
#pragma unroll
    for (uint32_t half = 0; half < 2; ++half) {
      float y[4];
#pragma unroll
      for (uint32_t i = 0; i < 4; ++i) {
        y[i] = (sums[half][0][i] + (sums[half][1][i] + sums[half][2][i])) * stage.head.decayed[8 * half + pair + i % 2];
      }
      mma_split(y, y, y, own, stage.head.mixing[half][lane]);
#pragma unroll
      for (uint32_t i = 0; i < 2; ++i) {
        const uint32_t step = chunk * kSteps + 8 * half + pair + i;
        if (step < run.replay_rows || step >= steps) continue;
        float* output = scan.output.row(run.first_row + step - run.replay_rows) + head * scan.head_dim + channel;
        *reinterpret_cast<float2*>(output) =
            make_float2(fmaf(skip, x[2 * half + i].x, y[i]), fmaf(skip, x[2 * half + i].y, y[2 + i]));
      }
    }
    if (min((chunk + 1) * kSteps, steps) == stored_steps) {
      for_each_stored([](float first, float second, float2* at) { __stcs(at, make_float2(first, second)); });
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaChunkScan& op) {
  const MambaScan& scan = op.scan;
  const uint32_t chunks = MambaChunkScan::most_chunks(pass.rows + (kSteps - 1) * pass.runs, pass.runs);
  launch<mamba_prepare_chunks, kPrepareThreads>(queue, dim3(chunks, scan.groups), op, pass.batch);
  launch_up_to<mamba_scan_chunks, kMostThreads, kStages * stage_bytes(kMaxMambaHeadDim)>(
      queue, dim3(scan.heads, pass.runs), 2 * scan.head_dim, kStages * stage_bytes(scan.head_dim), op, pass.batch);
}

}  // namespace tf::sdk::cuda
