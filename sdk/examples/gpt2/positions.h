#pragma once

#include "sdk/program/op.h"

// x += table[the row's position].
struct AddPositions {
  static constexpr const char* kName = "add_positions";

  const float* table;  // [max_context, width]
  tf::sdk::Rows x;

  TF_HOST_DEVICE void add(const tf::sdk::Batch& batch, uint32_t row, uint32_t column) const {
    x.row(row)[column] += table[size_t{batch.position_of(row)} * x.width + column];
  }
};

inline void run(const tf::sdk::cpu::Queue& queue, const tf::sdk::Pass& pass, const AddPositions& op) {
  queue.pool.for_each(pass.rows, op.x.width, [&](size_t row) {
    for (uint32_t i = 0; i < op.x.width; ++i) op.add(*pass.batch, row, i);
  });
}

void run(const tf::sdk::cuda::Queue& queue, const tf::sdk::Pass& pass, const AddPositions& op);
