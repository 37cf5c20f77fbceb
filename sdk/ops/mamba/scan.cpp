#include "sdk/ops/mamba/scan.h"

#include <algorithm>

#include "sdk/cpu/simd.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/ops/mamba/conv.h"
#include "sdk/program/step_builder.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/mamba/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// For each of `channels`: s = decay * s + step * x * b, then y = s . c unless `y` is null.
void advance(size_t channels, size_t state_size, float decay, float step, const float* x, const float* b,
             const float* c, const float* before, float* after, float* y) {
  const hn::ScalableTag<float> d;
  const size_t lanes = hn::Lanes(d);
  for (size_t channel = 0; channel < channels; ++channel, before += state_size, after += state_size) {
    const float input = step * x[channel];
    auto sums = hn::Zero(d);
    size_t n = 0;
    for (; n + lanes <= state_size; n += lanes) {
      const auto kept = hn::Mul(hn::Set(d, decay), hn::LoadU(d, before + n));
      const auto state = hn::MulAdd(hn::Set(d, input), hn::LoadU(d, b + n), kept);
      hn::StoreU(state, d, after + n);
      sums = hn::MulAdd(state, hn::LoadU(d, c + n), sums);
    }
    float sum = hn::GetLane(hn::SumOfLanes(d, sums));
    for (; n < state_size; ++n) {
      after[n] = input * b[n] + decay * before[n];
      sum += after[n] * c[n];
    }
    if (y != nullptr) y[channel] = sum;
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk {

void MambaScan::plan(StepBuilder& build) {
  const auto need_quads = [&](const char* what, uint32_t value, uint32_t most) {
    build.need_kernel(value <= most && value % 4 == 0, what, value, "multiples of 4 up to " + std::to_string(most));
  };
  need_quads("a Mamba scan with head_dim", head_dim, kMaxMambaHeadDim);
  need_quads("a Mamba scan with state size", state_size, kMaxStateSize);
  if (build.on_cuda()) return build.name_kernel("mamba", "mamba_conv_steps and mamba_scan_head");
  build.name_kernel("mamba scan", std::string("row by row (") + cpu::simd_name() + ")");
  draft_state = build.scratch.take<float>(size_t{heads} * head_dim * state_size);
}

namespace cpu {

HWY_EXPORT(advance);

namespace {

void scan_head(const MambaScan& op, const BatchRun& run, uint32_t stored_steps, uint32_t head) {
  const HeadColumns columns(op, head);
  const size_t values = size_t{op.head_dim} * op.state_size;
  float* const stored = op.state.row(run.lane) + head * values;
  const auto state_after = [&](uint32_t step) { return step < stored_steps ? stored : op.draft_state + head * values; };
  float* before = stored;
  if (run.position == run.replay_rows) {
    before = state_after(0);
    std::fill_n(before, values, 0.0F);
  }
  const auto kernel = HWY_DYNAMIC_DISPATCH(advance);
  for (uint32_t i = 0; i < run.replay_rows + run.rows; ++i) {
    const float* step = op.steps.row(run.first_step + i);
    const float* x = step + columns.x;
    const float* size_and_decay = step + columns.end + size_t{4} * head;
    float* y = i < run.replay_rows ? nullptr : op.output.row(run.first_row + i - run.replay_rows) + columns.x;
    kernel(op.head_dim, op.state_size, size_and_decay[1], size_and_decay[0], x, step + columns.b, step + columns.c,
           before, state_after(i), y);
    before = state_after(i);
    for (size_t c = 0; y != nullptr && c < op.head_dim; ++c) y[c] += op.skip[head] * x[c];
  }
}

}  // namespace

// A thread takes some heads of every run, so short runs still share the work, and draft_state is its own.
void run(const Queue& queue, const Pass& pass, const MambaScan& op) {
  const std::span runs(pass.batch->runs, pass.runs);
  queue.pool.for_each(op.heads, 3 * count_steps(runs) * op.head_dim * op.state_size, [&](size_t head) {
    for (const BatchRun& run : runs) scan_head(op, run, run.stored_steps(pass.role), head);
  });
}

}  // namespace cpu
}  // namespace tf::sdk
#endif
