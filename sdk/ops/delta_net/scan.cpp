#include "sdk/ops/delta_net/scan.h"

#include <algorithm>
#include <span>

#include "sdk/cpu/simd.h"
#include "sdk/ops/linear/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/delta_net/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// One step of one head, from the state `before` to `after`, which may be the same. `y` is null for a replayed step.
void delta_step(const DeltaScan& op, uint32_t step, uint32_t head, const float* before, float* after, float* y) {
  const hn::ScalableTag<float> d;
  const size_t size = op.heads.key_dim;
  const size_t whole = size - size % hn::Lanes(d);
  const float* q = op.steps.queries.row(step) + op.heads.key_head(head) * size;
  const float* k = op.steps.keys.row(step) + op.heads.key_head(head) * size;
  const float* v = op.steps.values.row(step) + size_t{head} * op.heads.value_dim;
  const float decay = op.steps.rates[step][head];
  const float strength = op.steps.rates[step][op.heads.value_heads + head];

  for (size_t channel = 0; channel < op.heads.value_dim; ++channel, before += size, after += size) {
    auto sums = hn::Zero(d);
    for (size_t i = 0; i < whole; i += hn::Lanes(d))
      sums = hn::MulAdd(hn::LoadU(d, before + i), hn::LoadU(d, k + i), sums);
    float recalled = hn::GetLane(hn::SumOfLanes(d, sums));
    for (size_t i = whole; i < size; ++i) recalled += before[i] * k[i];
    const float update = strength * (v[channel] - decay * recalled);

    sums = hn::Zero(d);
    for (size_t i = 0; i < whole; i += hn::Lanes(d)) {
      const auto s =
          hn::MulAdd(hn::Set(d, update), hn::LoadU(d, k + i), hn::Mul(hn::Set(d, decay), hn::LoadU(d, before + i)));
      hn::StoreU(s, d, after + i);
      sums = hn::MulAdd(s, hn::LoadU(d, q + i), sums);
    }
    float read = hn::GetLane(hn::SumOfLanes(d, sums));
    for (size_t i = whole; i < size; ++i) {
      after[i] = update * k[i] + decay * before[i];
      read += after[i] * q[i];
    }
    if (y != nullptr) y[channel] = read;
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk {

void DeltaScan::plan(StepBuilder& build) {
  heads.need_kernels(build);
  if (build.on_cuda()) return build.name_kernel("delta net", "delta_conv_steps and delta_scan_steps");
  build.name_kernel("delta net", std::string("row by row (") + cpu::simd_name() + ")");
  draft_state = build.scratch.take<float>(state.width);
}

namespace cpu {

HWY_EXPORT(delta_step);

// A thread takes some heads of every run, so their part of draft_state is its own.
void run(const Queue& queue, const Pass& pass, const DeltaScan& op) {
  const auto advance = HWY_DYNAMIC_DISPATCH(delta_step);
  const size_t values = size_t{op.heads.value_dim} * op.heads.key_dim;
  queue.pool.for_each(op.heads.value_heads, 4 * values * (pass.rows + pass.runs), [&](size_t head) {
    for (const BatchRun& run : std::span(pass.batch->runs, pass.runs)) {
      const uint32_t stored_steps = run.stored_steps(pass.role);
      const float* before = op.state.row(run.lane) + head * values;
      for (uint32_t i = 0; i < run.replay_rows + run.rows; ++i) {
        float* after = (i < stored_steps ? op.state.row(run.lane) : op.draft_state) + head * values;
        if (i == 0 && run.position == run.replay_rows) before = std::fill_n(after, values, 0.0F) - values;
        float* y = i < run.replay_rows ? nullptr
                                       : op.output.row(run.first_row + i - run.replay_rows) + head * op.heads.value_dim;
        advance(op, run.first_step + i, head, before, after, y);
        before = after;
      }
    }
  });
}

}  // namespace cpu
}  // namespace tf::sdk
#endif
