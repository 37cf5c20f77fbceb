#pragma once

#include <cstdint>

#include "sdk/base/host_device.h"
#include "sdk/base/limits.h"

namespace tf::sdk {

inline constexpr uint32_t kMaxCandidates = 8;  // for one drafted token
inline constexpr uint32_t kMaxNodes = kMaxDraftDepth * kMaxCandidates;

// How LiLiCorr's nodes are numbered: by lane, then slot, then rank. A lane's block has a row before its first slot.
struct NodeGrid {
  uint32_t slots = 0;
  uint32_t candidates = 0;

  TF_HOST_DEVICE uint32_t nodes() const { return slots * candidates; }
  TF_HOST_DEVICE uint32_t slot(uint32_t node) const { return node % nodes() / candidates; }
  TF_HOST_DEVICE uint32_t block_row(uint32_t node) const { return node / nodes() * (slots + 1) + slot(node) + 1; }
};

}  // namespace tf::sdk
