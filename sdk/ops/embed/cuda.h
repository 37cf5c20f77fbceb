#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/formats/packed.h"

namespace tf::sdk::cuda {

// Looks the batch's tokens up. The table is packed like any matrix, so a tied head shares it.
struct Embed {
  PackedMatrix table;
  Rows output;
};

void run(const Queue& queue, const Pass& pass, const Embed& op);

}  // namespace tf::sdk::cuda
