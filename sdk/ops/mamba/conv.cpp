#include "sdk/ops/mamba/conv.h"

#include <algorithm>
#include <cmath>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

void MambaConv::plan(StepBuilder& build) const {
  build.need_at_most("a Mamba conv with kernel size", tap_count, kConvTaps);
  build.need_kernel(tap_count == kConvTaps, "a Mamba conv whose taps are padded to", tap_count,
                    std::to_string(kConvTaps));
}

namespace cpu {
namespace {

// The raw inputs of a position: a new row's, or an earlier one's in the ring.
const float* raw_inputs(const MambaConv& op, const BatchRun& run, uint32_t position) {
  if (position < run.position) return op.ring.at(run.lane, position);
  return op.projected.row(run.first_row + position - run.position) + op.first_column;
}

// Adds kCount taps from `first` on to each channel's sum, oldest first.
template <uint32_t kCount>
void add_taps(const MambaConv& op, const BatchRun& run, uint32_t position, uint32_t first, Range channels,
              float* sums) {
  const float* inputs[kCount];
  for (uint32_t i = 0; i < kCount; ++i) inputs[i] = raw_inputs(op, run, position + 1 - op.tap_count + first + i);
  for (size_t c = channels.begin; c < channels.end; ++c) {
    float sum = sums[c];
#pragma GCC unroll 4
    for (uint32_t i = 0; i < kCount; ++i) sum += op.taps[c * op.tap_count + first + i] * inputs[i][c];
    sums[c] = sum;
  }
}

// A column is a channel, or past those a head's step size.
void write_step(const MambaConv& op, const BatchRun& run, uint32_t position, Range columns, float* step) {
  const Range channels{columns.begin, std::clamp<size_t>(op.channels, columns.begin, columns.end)};
  for (size_t c = channels.begin; c < channels.end; ++c) step[c] = op.bias[c];
  uint32_t tap = op.tap_count - std::min(op.tap_count, position + 1);  // nothing lies before position 0
  for (; tap + kConvTaps <= op.tap_count; tap += kConvTaps) add_taps<kConvTaps>(op, run, position, tap, channels, step);
  for (; tap < op.tap_count; ++tap) add_taps<1>(op, run, position, tap, channels, step);
  for (size_t c = channels.begin; c < channels.end; ++c) step[c] *= 1 / (1 + std::exp(-step[c]));

  for (size_t column = channels.end; column < columns.end; ++column) {
    const size_t head = column - op.channels;
    const float sum = raw_inputs(op, run, position)[column] + op.bias[column];
    const float size = std::fmax(sum, 0.0F) + std::log1p(std::exp(-std::fabs(sum)));
    const float timing[] = {size, std::exp(op.decay_rate[head] * size), 0, 0};
    std::ranges::copy(timing, step + op.channels + 4 * head);
  }
}

}  // namespace

size_t count_steps(std::span<const BatchRun> runs) {
  size_t steps = 0;
  for (const BatchRun& run : runs) steps += run.replay_rows + run.rows;
  return steps;
}

// A thread takes some columns of every run, so it alone reads the part of the rings that it then writes.
void run(const Queue& queue, const Pass& pass, const MambaConv& op) {
  const std::span runs(pass.batch->runs, pass.runs);
  queue.pool.split(op.channels + op.heads, kExpCost * count_steps(runs), [&](Range columns) {
    for (const BatchRun& run : runs) {
      const uint32_t start = run.position - run.replay_rows;
      const uint32_t end = run.position + run.rows;
      for (uint32_t at = start; at < end; ++at)
        write_step(op, run, at, columns, op.steps.row(run.first_step + at - start));
      const uint32_t saved =
          pass.role == Role::kPrefill ? std::min(run.rows, op.tap_count - 1 + run.unstored_steps) : run.rows;
      for (uint32_t at = end - saved; at < end; ++at) {
        const float* input = raw_inputs(op, run, at);
        std::copy(input + columns.begin, input + columns.end, op.ring.at(run.lane, at) + columns.begin);
      }
    }
  });
}

}  // namespace cpu
}  // namespace tf::sdk
