#include "sdk/ops/mamba_scan/cpu.h"

#include <cmath>

#include "sdk/ops/simd.h"

// Highway compiles this file once for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/ops/mamba_scan/cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tf::sdk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// For each of `channels`: s = decay * s + step * x * b, then y = s . c.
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
    y[channel] = sum;
  }
}

}  // namespace tf::sdk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tf::sdk::cpu {

HWY_EXPORT(advance);

MambaScan::MambaScan(const Mamba& mamba)
    : mamba_(mamba), dt_bias_(mamba.dt_bias.values()), rate_(mamba.a_log.values()), skip_(mamba.skip.values()) {
  for (float& rate : rate_) rate = -std::exp(rate);
}

void MambaScan::step(size_t head, const float* conv, const float* dt, const float* before, float* after,
                     float* y) const {
  const size_t state_size = mamba_.state_size;
  const size_t first = head * mamba_.head_dim;
  const size_t group = head / (mamba_.heads / mamba_.groups);
  const float* b = conv + mamba_.inner_width() + group * state_size;
  const float* c = b + mamba_.groups * state_size;
  const float raw = dt[head] + dt_bias_[head];
  const float softplus = std::fmax(raw, 0.0F) + std::log1p(std::exp(-std::fabs(raw)));
  const auto kernel = HWY_DYNAMIC_DISPATCH(advance);
  kernel(mamba_.head_dim, state_size, std::exp(rate_[head] * softplus), softplus, conv + first, b, c,
         before + first * state_size, after + first * state_size, y + first);
  for (size_t i = first; i < first + mamba_.head_dim; ++i) y[i] += skip_[head] * conv[i];
}

}  // namespace tf::sdk::cpu
#endif
