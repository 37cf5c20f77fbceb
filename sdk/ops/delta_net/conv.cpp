#include "sdk/ops/delta_net/conv.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "sdk/ops/activation.h"

namespace tf::sdk::cpu {
namespace {

// A position's raw inputs: a new row's are in `fresh`, and an earlier one's in the ring from `ring_column` on.
const float* raw(const DeltaConv& op, const BatchRun& run, uint32_t position, const Rows& fresh, uint32_t ring_column) {
  if (position < run.position) return op.ring.at(run.lane, position) + ring_column;
  return fresh.row(run.first_row + position - run.position);
}

void filter(const DeltaConv& op, const BatchRun& run, uint32_t position, uint32_t first, std::span<float> out) {
  std::ranges::fill(out, 0.0F);
  for (uint32_t age = std::min(op.tap_count, position + 1); age-- > 0;) {
    const float* taps = op.taps + size_t{op.tap_count - 1 - age} * op.heads.channels() + first;
    const float* inputs = raw(op, run, position - age, op.projected, 0) + first;
    for (size_t i = 0; i < out.size(); ++i) out[i] += taps[i] * inputs[i];
  }
  for (float& value : out) value = silu(value);
}

void set_length(std::span<float> vector, double length) {
  double squares = DeltaConv::kEpsilon;
  for (const float value : vector) squares += double{value} * value;
  const auto scale = static_cast<float>(length / std::sqrt(squares));
  for (float& value : vector) value *= scale;
}

void write_step(const DeltaConv& op, const BatchRun& run, uint32_t position) {
  const DeltaHeads& heads = op.heads;
  const uint32_t step = run.first_step + run.replay_rows + position - run.position;
  filter(op, run, position, 0, op.steps.queries[step]);
  filter(op, run, position, heads.key_width(), op.steps.keys[step]);
  filter(op, run, position, 2 * heads.key_width(), op.steps.values[step]);
  for (uint32_t first = 0; first < heads.key_width(); first += heads.key_dim) {
    set_length(op.steps.queries[step].subspan(first, heads.key_dim), 1 / std::sqrt(heads.key_dim));
    set_length(op.steps.keys[step].subspan(first, heads.key_dim), 1);
  }

  const float* a = raw(op, run, position, op.a, heads.channels());
  const float* b = raw(op, run, position, op.b, heads.channels() + heads.value_heads);
  for (uint32_t head = 0; head < heads.value_heads; ++head) {
    const float sum = a[head] + op.decay_bias[head];
    const float softplus = std::fmax(sum, 0.0F) + std::log1p(std::exp(-std::fabs(sum)));
    op.steps.rates[step][head] = std::exp(op.decay_rate[head] * softplus);
    op.steps.rates[step][heads.value_heads + head] = sigmoid(b[head]);
  }
}

void save(const DeltaConv& op, const BatchRun& run, uint32_t position) {
  float* to = op.ring.at(run.lane, position);
  for (const Rows& fresh : {op.projected, op.a, op.b}) {
    to = std::ranges::copy(fresh[run.first_row + position - run.position], to).out;
  }
}

}  // namespace

// A piece can wrap around the ring, so nothing is saved until every step is made.
void run(const Queue& queue, const Pass& pass, const DeltaConv& op) {
  const std::span runs(pass.batch->runs, pass.runs);
  const BatchRun& last = runs.back();
  queue.pool.for_each(last.first_step + last.replay_rows + last.rows, kExpCost * op.heads.channels(), [&](size_t step) {
    const BatchRun& run = *(std::ranges::upper_bound(runs, step, {}, &BatchRun::first_step) - 1);
    write_step(op, run, run.position - run.replay_rows + step - run.first_step);
  });
  for (const BatchRun& run : runs) {
    for (uint32_t at = op.first_saved(run, pass.role); at < run.position + run.rows; ++at) save(op, run, at);
  }
}

}  // namespace tf::sdk::cpu
