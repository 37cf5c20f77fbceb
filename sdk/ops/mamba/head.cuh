// The scan of one head, wherever its steps come from.
#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/mamba/scan.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMostScanThreads = 4 * kMaxMambaHeadDim;
inline constexpr int kStageSteps = 8;
inline constexpr int kSumSteps = 4;  // steps whose outputs are summed over the threads together

// One step's inputs for one head, in groups of 4. The state is kSpans * 64 wide, padded with zeros.
template <int kSpans>
struct ScanStep {
  float4 b[kSpans * 16];
  float4 c[kSpans * 16];
  float4 x[kMaxMambaHeadDim / 4];
  float4 size_and_decay;
};

// Sums each of 16 values over 16 threads, all in the same order, and leaves thread i with sum i.
__device__ inline float transpose_sum(float (&values)[16]) {
#pragma unroll
  for (int level = 0; level < 4; ++level) {
    const int half = 8 >> level;
    const bool upper = (threadIdx.x & half) != 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (i >= half) continue;
      const float given = upper ? values[i] : values[i + half];
      values[i] = (upper ? values[i + half] : values[i]) + __shfl_xor_sync(kWholeWarp, given, half);
    }
  }
  return values[0];
}

template <int kSpans>
using ScanStage = ScanStep<kSpans>[kStageSteps];

// A block is one head of one run. Sixteen threads share four rows of its state, which stay in registers.
template <int kSpans, typename Source>
__device__ inline void scan_head(const MambaScan& op, const Pass& pass, const BatchRun& run, const Source& source) {
  __shared__ ScanStage<kSpans> staged[2];
  const uint32_t replay_rows = run.replay_rows;
  const uint32_t steps = replay_rows + run.rows;
  const uint32_t stored_step = min(run.stored_steps(pass.role) - 1, steps);  // past the last for none
  const uint32_t head = blockIdx.x;
  const uint32_t part = threadIdx.x % 16;
  const bool has_rows = threadIdx.x / 16 * 4 < op.head_dim;
  const uint32_t quad = has_rows ? threadIdx.x / 16 : 0;
  const uint32_t first_channel = head * op.head_dim + 4 * quad;
  const float skip = op.skip[head];
  float* output = op.output.row(run.first_row) + first_channel + part % 4;

  float* stored = op.state.row(run.lane) + first_channel * op.state_size + 4 * part;
  float4 state[4][kSpans];
  const auto for_each_stored = [&](auto use) {
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i) {
      const uint32_t column = i % kSpans * 64;
      use(state[i / kSpans][i % kSpans], reinterpret_cast<float4*>(stored + i / kSpans * op.state_size + column),
          has_rows && column + 4 * part < op.state_size);
    }
  };
  const bool resumes = run.position > replay_rows;
  for_each_stored([&](float4& own, float4* at, bool real) { own = real && resumes ? __ldcs(at) : float4{}; });

  const auto stage = [&](uint32_t first) { source.fill(staged[first / kStageSteps % 2], first, steps); };

  const auto advance = [&](const ScanStep<kSpans>& step, float* partial) {
    const float4 x = step.x[quad];
    const float size = step.size_and_decay.x;
    const float decay = step.size_and_decay.y;
    const float pushes[4] = {x.x * size, x.y * size, x.z * size, x.w * size};
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      const float4 b = step.b[span * 16 + part];
      const float4 c = step.c[span * 16 + part];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float4& s = state[i][span];
        s = make_float4(fmaf(pushes[i], b.x, s.x * decay), fmaf(pushes[i], b.y, s.y * decay),
                        fmaf(pushes[i], b.z, s.z * decay), fmaf(pushes[i], b.w, s.w * decay));
        partial[i] = fmaf(s.w, c.w, fmaf(s.z, c.z, fmaf(s.y, c.y, fmaf(s.x, c.x, partial[i]))));
      }
    }
  };

  wait_for_inputs();
  stage(0);
  for (uint32_t first = 0; first < steps; first += kSumSteps) {
    if (first % kStageSteps == 0) {
      wait_for_copies<0>();
      __syncthreads();
      stage(first + kStageSteps);
    }
    const ScanStep<kSpans>* now = &staged[first / kStageSteps % 2][first % kStageSteps];
    float partial[4 * kSumSteps] = {};
    if (first + kSumSteps <= stored_step) {  // no branches, so that the steps' loads overlap
#pragma unroll
      for (int i = 0; i < kSumSteps; ++i) advance(now[i], partial + 4 * i);
    } else {
#pragma unroll
      for (int i = 0; i < kSumSteps; ++i) {
        if (first + i >= steps) break;
        advance(now[i], partial + 4 * i);
        if (first + i != stored_step) continue;
        for_each_stored([](float4& own, float4* at, bool real) {
          if (real) __stcs(at, own);
        });
      }
    }
    const float sum = transpose_sum(partial);
    const uint32_t step = first + part / 4;
    if (has_rows && step >= replay_rows && step < steps) {
      const float x = reinterpret_cast<const float*>(&now[part / 4].x[quad])[part % 4];
      output[size_t{step - replay_rows} * op.output.stride] = fmaf(skip, x, sum);
    }
  }
}

}  // namespace tf::sdk::cuda
