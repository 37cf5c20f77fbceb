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

// One head of one run. Sixteen threads share four rows of its state, which stay in registers.
template <int kSpans>
class HeadScan {
 public:
  // It starts to load the state, which no earlier kernel of the pass writes.
  __device__ HeadScan(const MambaScan& op, Role role, const BatchRun& run, uint32_t head)
      : op_(op),
        replay_rows_(run.replay_rows),
        steps_(replay_rows_ + run.rows),
        stored_step_(min(run.stored_steps(role) - 1, steps_)),
        has_rows_(threadIdx.x / 16 * 4 < op.head_dim),
        quad_(has_rows_ ? threadIdx.x / 16 : 0),
        first_channel_(head * op.head_dim + 4 * quad_),
        skip_(op.skip[head]),
        stored_(op.state.row(run.lane) + first_channel_ * op.state_size + 4 * part()) {
    const bool resumes = run.position > replay_rows_;
    for_each_stored([&](float4& own, float4* at, bool real) { own = real && resumes ? __ldcs(at) : float4{}; });
  }

  // Whose outputs this thread gives, if any.
  __device__ uint32_t channel() const { return first_channel_ + part() % 4; }

  // Takes the stage's steps, from step `first` on. give(new row, channel, value) gets the thread's outputs.
  template <typename Give>
  __device__ void take(const ScanStage<kSpans>& stage, uint32_t first, Give give) {
#pragma unroll 1
    for (const ScanStep<kSpans>* now = stage; now < stage + kStageSteps && first < steps_;
         now += kSumSteps, first += kSumSteps) {
      float partial[4 * kSumSteps] = {};
      if (first + kSumSteps <= stored_step_ &&
          first >= replay_rows_) {  // no branches, so that the steps' loads overlap
#pragma unroll
        for (int i = 0; i < kSumSteps; ++i) {
          advance(now[i]);
          read_out(now[i], partial + 4 * i);
        }
      } else {
#pragma unroll
        for (int i = 0; i < kSumSteps; ++i) {
          if (first + i >= steps_) break;
          advance(now[i]);
          if (first + i == stored_step_) store();
          if (first + i >= replay_rows_) read_out(now[i], partial + 4 * i);
        }
        if (first + kSumSteps <= replay_rows_) continue;
      }
      const float sum = transpose_sum(partial);
      const uint32_t step = first + part() / 4;
      if (has_rows_ && step >= replay_rows_ && step < steps_) {
        const float x = reinterpret_cast<const float*>(&now[part() / 4].x[quad_])[part() % 4];
        give(step - replay_rows_, channel(), fmaf(skip_, x, sum));
      }
    }
  }

  // The same for a run of one new row, in fewer registers.
  template <typename Give>
  __device__ void take_lone(const ScanStage<kSpans>& stage, uint32_t first, Give give) {
    const ScanStep<kSpans>* now = stage;
#pragma unroll 1
    for (;; ++now, ++first) {
      if (now == stage + kStageSteps) return;
      advance(*now);
      if (first == replay_rows_) break;
    }
    float partial[4] = {};
    read_out(*now, partial);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int distance = 8; distance > 0; distance /= 2)
        partial[i] += __shfl_xor_sync(kWholeWarp, partial[i], distance);
      if (part() == i) sum = partial[i];
    }
    if (has_rows_ && part() < 4)
      give(0, channel(), fmaf(skip_, reinterpret_cast<const float*>(&now->x[quad_])[part()], sum));
    if (first == stored_step_) store();
  }

 private:
  __device__ static uint32_t part() { return threadIdx.x % 16; }

  template <typename Use>
  __device__ void for_each_stored(Use use) {
#pragma unroll
    for (int i = 0; i < 4 * kSpans; ++i) {
      const uint32_t column = i % kSpans * 64;
      use(state_[i / kSpans][i % kSpans], reinterpret_cast<float4*>(stored_ + i / kSpans * op_.state_size + column),
          has_rows_ && column + 4 * part() < op_.state_size);
    }
  }

  __device__ void store() {
    for_each_stored([](float4& own, float4* at, bool real) {
      if (real) __stcs(at, own);
    });
  }

  __device__ void advance(const ScanStep<kSpans>& step) {
    const float4 x = step.x[quad_];
    const float size = step.size_and_decay.x;
    const float decay = step.size_and_decay.y;
    const float pushes[4] = {x.x * size, x.y * size, x.z * size, x.w * size};
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      const float4 b = step.b[span * 16 + part()];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float4& s = state_[i][span];
        s = make_float4(fmaf(pushes[i], b.x, s.x * decay), fmaf(pushes[i], b.y, s.y * decay),
                        fmaf(pushes[i], b.z, s.z * decay), fmaf(pushes[i], b.w, s.w * decay));
      }
    }
  }

  __device__ void read_out(const ScanStep<kSpans>& step, float* partial) const {
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      const float4 c = step.c[span * 16 + part()];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float4& s = state_[i][span];
        partial[i] = fmaf(s.w, c.w, fmaf(s.z, c.z, fmaf(s.y, c.y, fmaf(s.x, c.x, partial[i]))));
      }
    }
  }

  const MambaScan& op_;
  const uint32_t replay_rows_;
  const uint32_t steps_;
  const uint32_t stored_step_;  // past the last for none
  const bool has_rows_;
  const uint32_t quad_;
  const uint32_t first_channel_;
  const float skip_;
  float* const stored_;
  float4 state_[4][kSpans];
};

// A block's heads [head, end_head) of one run. source.fill(stage, head, first step, steps) brings their steps.
template <int kSpans, typename Source>
__device__ inline void scan_heads(const MambaScan& op, Role role, const BatchRun& run, uint32_t head, uint32_t end_head,
                                  const Source& source) {
  __shared__ ScanStage<kSpans> staged[2];
  const uint32_t steps = run.replay_rows + run.rows;
  const uint32_t head_values = op.head_dim * op.state_size;
  for (uint32_t turn = 0; head < end_head; ++head) {
    HeadScan<kSpans> scan(op, role, run, head);
    if (threadIdx.x == 0 && head + 1 < end_head) {
      prefetch_l2(op.state.row(run.lane) + (head + 1) * head_values, head_values * sizeof(float));
    }
    if (turn == 0) {
      wait_for_inputs();
      source.fill(staged[0], head, 0, steps);
    }
    for (uint32_t first = 0; first < steps; first += kStageSteps, ++turn) {
      wait_for_copies<0>();
      __syncthreads();
      const bool goes_on = first + kStageSteps < steps;
      if (goes_on || head + 1 < end_head) {
        source.fill(staged[(turn + 1) % 2], goes_on ? head : head + 1, goes_on ? first + kStageSteps : 0, steps);
      }
      scan.take(staged[turn % 2], first, [&](uint32_t row, uint32_t channel, float value) {
        op.output.row(run.first_row + row)[channel] = value;
      });
    }
  }
}

}  // namespace tf::sdk::cuda
