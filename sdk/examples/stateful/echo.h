// An op with state for each lane and for each token. With x its input at position p, column by column:
//
//     average = (average + x[p]) / 2
//     output += gain * (average + x[p / 2])
#pragma once

#include "sdk/program/op.h"

struct Echo {
  static constexpr const char* kName = "echo";

  tf::sdk::Rows input;
  tf::sdk::Rows average;          // [lanes, width]
  tf::sdk::Ring<float> inputs;    // what the average is replayed from
  tf::sdk::Paged<float> history;  // every token's input
  float gain;
  tf::sdk::Rows output;

  TF_HOST_DEVICE float& remembered(uint32_t lane, uint32_t position, uint32_t column) const {
    using tf::sdk::kPageTokens;
    return history.page(lane, position / kPageTokens)[position % kPageTokens * input.width + column];
  }

  // One column of one run, which is all of both kernels.
  TF_HOST_DEVICE void advance(tf::sdk::Role role, const tf::sdk::BatchRun& run, uint32_t column) const {
    const uint32_t first = run.position - run.replay_rows;
    float& stored = average.row(run.lane)[column];
    float value = first == 0 ? 0 : stored;
    for (uint32_t step = 0; step < run.replay_rows + run.rows; ++step) {
      const uint32_t position = first + step;
      const bool replayed = step < run.replay_rows;
      const uint32_t row = run.first_row + step - run.replay_rows;
      float& x = inputs.at(run.lane, position)[column];
      if (!replayed) x = remembered(run.lane, position, column) = input.row(row)[column];
      value = (value + x) / 2;
      // Later rows are drafts, which may be rejected.
      if (step + 1 == run.stored_steps(role)) stored = value;
      if (!replayed) output.row(row)[column] += gain * (value + remembered(run.lane, position / 2, column));
    }
  }
};

inline void run(const tf::sdk::cpu::Queue& queue, const tf::sdk::Pass& pass, const Echo& op) {
  queue.pool.for_each(op.input.width, size_t{8} * pass.rows, [&](size_t column) {
    for (uint32_t i = 0; i < pass.runs; ++i) op.advance(pass.role, pass.batch->runs[i], column);
  });
}

void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::Pass& pass, const Echo& op);
