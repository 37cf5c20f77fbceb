#pragma once

#include <cstdint>

#include "sdk/ops/host_device.h"

namespace tf::sdk {

// How LiLiCorr's nodes are numbered: by lane, then slot, then rank. A lane's block has a row before its first slot.
struct NodeGrid {
  uint32_t slots = 0;
  uint32_t candidates = 0;

  TF_HOST_DEVICE uint32_t nodes() const { return slots * candidates; }
  TF_HOST_DEVICE uint32_t slot(uint32_t node) const { return node % nodes() / candidates; }
  TF_HOST_DEVICE uint32_t block_row(uint32_t node) const { return node / nodes() * (slots + 1) + slot(node) + 1; }
};

}  // namespace tf::sdk
