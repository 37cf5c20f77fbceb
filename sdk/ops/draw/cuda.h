#pragma once

#include <cstdint>

#include "abi/generate.h"
#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMaxVocab = 1U << 23;
// In place of a logit, marks a token that is no candidate. It is a NaN that no arithmetic yields.
inline constexpr uint32_t kBarredLogit = 0xFFBA44ED;

// A row's ids are dealt out to this many groups, 128 at a time.
inline constexpr uint32_t kDrawGroups = 1024;

// Enough of a group for a draw to read hardly any of its logits again. Scaled logits count from the group's best.
struct alignas(16) GroupSummary {
  unsigned long long best;  // its first candidate's logit and id
  float mass;               // the sum of exp(scaled logit)
  float luck;               // no scaled logit with its noise is larger
};

// The keyed draw of abi/generate.h, over the whole vocabulary, in fp32.
struct Draw {
  Rows logits;
  GroupSummary* groups = nullptr;            // scratch, [rows, kDrawGroups]
  int32_t* drawn = nullptr;                  // [rows]
  int32_t non_finite = TF_TOKEN_NON_FINITE;  // drawn for a row with a NaN or an infinity
};

void run(const Queue& queue, const Pass& pass, const Draw& op);

}  // namespace tf::sdk::cuda
