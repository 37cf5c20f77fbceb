#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// A window's worth of each lane's latest rows, so that the last one kept is there however many are taken back.
struct Trail {
  Rows rows;  // [lanes * kMaxWindowRows, width]

  __host__ __device__ float* at(uint32_t lane, uint32_t position) const {
    return rows.row(lane * kMaxWindowRows + position % kMaxWindowRows);
  }
};

// Puts the batch's rows in the trail.
struct Remember {
  Rows input;
  Trail trail;
};

// Gives each run's first row the trail's row for the position before, or zeros at position 0. The other rows get the
// row of `own` before theirs or, with no `own`, the same as the first.
struct Recall {
  Trail trail;
  Rows own;
  Rows output;
};

void run(const Queue& queue, const Pass& pass, const Remember& op);
void run(const Queue& queue, const Pass& pass, const Recall& op);

}  // namespace tf::sdk::cuda
