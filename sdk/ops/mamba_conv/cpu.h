#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sdk/model/model.h"
#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

class MambaConv {
 public:
  explicit MambaConv(const Mamba& mamba);

  // The raw input of position p is ring[p % ring.count]; those of `position` and the taps before it are there.
  // out: [channels].
  void run(Rows ring, size_t position, std::span<float> out) const;

 private:
  size_t taps_;
  std::vector<float> weight_;  // [taps, channels]
  std::vector<float> bias_;    // [channels]
};

}  // namespace tf::sdk::cpu
