// A round's time goes into reading the state, so blocks are small and ask for all of theirs before the steps exist.
#include "sdk/ops/delta_net/quads.cuh"
#include "sdk/ops/delta_net/scan.h"

namespace tf::sdk::cuda {
namespace {

// Eight threads share two channels, each with four values of every 32.
constexpr uint32_t kParts = 8;
constexpr int kQuads = kDeltaDim / 4 / kParts;
constexpr uint32_t kChannels = 32;  // of a block
constexpr uint32_t kThreads = kChannels / 2 * kParts;
constexpr uint32_t kStagedSteps = 16;

struct alignas(kLineBytes) Step {
  float4 query[kDeltaDim / 4];
  float4 key[kDeltaDim / 4];
  float2 values[kChannels / 2];
  float decay;
  float strength;
};

__device__ inline void fetch(const DeltaScan& op, uint32_t step, uint32_t first_channel, Step& to) {
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t head = first_channel / kDeltaDim;
  const uint32_t column = op.heads.key_head(head) * kDeltaDim + 4 * lane;
  copy_async(&to.query[lane], op.steps.queries.row(step) + column);
  copy_async(&to.key[lane], op.steps.keys.row(step) + column);
  if (4 * lane < kChannels) copy_async(&to.values[2 * lane], op.steps.values.row(step) + first_channel + 4 * lane);
  if (lane < 2) {
    copy_word_async(lane == 0 ? &to.decay : &to.strength,
                    op.steps.rates.row(step) + lane * op.heads.value_heads + head);
  }
}

// Each of a channel's threads gets the same bits.
__device__ inline float channel_dot(const float4 (&state)[kQuads], const float4 (&with)[kQuads]) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) sum = dot(state[i], with[i], sum);
#pragma unroll
  for (uint32_t distance = kParts / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  return sum;
}

__device__ inline void take_part(const float4 (&whole)[kDeltaDim / 4], float4 (&part)[kQuads]) {
#pragma unroll
  for (int i = 0; i < kQuads; ++i) part[i] = whole[i * kParts + threadIdx.x % kParts];
}

__device__ inline void advance(float4 (&state)[2][kQuads], const Step& step) {
  float4 key[kQuads];
  take_part(step.key, key);
  const float2 values = step.values[threadIdx.x / kParts];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float error = fmaf(-step.decay, channel_dot(state[row], key), row == 0 ? values.x : values.y);
    const float update = step.strength * error;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 kept = times(state[row][i], step.decay);
      state[row][i] = make_float4(fmaf(update, key[i].x, kept.x), fmaf(update, key[i].y, kept.y),
                                  fmaf(update, key[i].z, kept.z), fmaf(update, key[i].w, kept.w));
    }
  }
}

// A block is kChannels of one run, whose state stays in registers.
__global__ void __launch_bounds__(kThreads) delta_scan_steps(DeltaScan op, Pass pass) {
  __shared__ Step staged[kStagedSteps];
  release_next_kernel();
  if (blockIdx.y >= pass.batch->run_count) return;
  const BatchRun run = pass.batch->runs[blockIdx.y];
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t stored_steps = run.stored_steps(pass.role);
  const uint32_t channel = blockIdx.x * kChannels + threadIdx.x / kParts * 2;

  auto* stored = reinterpret_cast<float4*>(op.state.row(run.lane) + channel * kDeltaDim) + threadIdx.x % kParts;
  float4 state[2][kQuads] = {};
  if (run.position > run.replay_rows) {
#pragma unroll
    for (int i = 0; i < 2 * kQuads; ++i) state[i / kQuads][i % kQuads] = __ldcs(stored + i * kParts);
  }
  wait_for_inputs();

  for (uint32_t at = 0; at < steps; ++at) {
    if (at % kStagedSteps == 0) {
      __syncthreads();
      for (uint32_t i = threadIdx.x / 32; i < kStagedSteps && at + i < steps; i += kThreads / 32) {
        fetch(op, run.first_step + at + i, blockIdx.x * kChannels, staged[i]);
      }
      commit_copies();
      wait_for_copies<0>();
      __syncthreads();
    }
    const Step& step = staged[at % kStagedSteps];
    advance(state, step);
    if (at + 1 == stored_steps) {
#pragma unroll
      for (int i = 0; i < 2 * kQuads; ++i) __stcs(stored + i * kParts, state[i / kQuads][i % kQuads]);
    }
    if (at < run.replay_rows) continue;
    float4 query[kQuads];
    take_part(step.query, query);
    const float2 y = {channel_dot(state[0], query), channel_dot(state[1], query)};
    if (threadIdx.x % kParts == 0) {
      *reinterpret_cast<float2*>(op.output.row(run.first_row + at - run.replay_rows) + channel) = y;
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaScan& op) {
  launch<delta_scan_steps, kThreads>(queue, dim3(op.heads.value_width() / kChannels, pass.runs), op, pass);
}

}  // namespace tf::sdk::cuda
