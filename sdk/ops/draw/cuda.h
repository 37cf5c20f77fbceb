#pragma once

#include <cstdint>

#include "abi/generate.h"
#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMaxVocab = 1U << 23;

// The keyed draw of abi/generate.h, over the whole vocabulary, in fp32.
struct Draw {
  Rows logits;
  int32_t* drawn = nullptr;                  // [rows]
  int32_t non_finite = TF_TOKEN_NON_FINITE;  // drawn for a row with a NaN or an infinity
};

void run(const Queue& queue, const Pass& pass, const Draw& op);

}  // namespace tf::sdk::cuda
