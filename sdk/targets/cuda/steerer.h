#pragma once

#include <span>

#include "sdk/engine/device_buffer.h"
#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {

// A round's graph knows nothing of steering, so rounds without it pay nothing. After one with steered rows, this
// changes their logits in place and draws again.
class Steerer {
 public:
  Steerer() = default;
  Steerer(const tf_device& device, uint32_t vocab);

  // Queues that work, if any row is steered, and says so. The queue must have been waited for since the last time.
  bool redraw(std::span<const Run> windows, const Program& program, const Queue& queue) const;

 private:
  DeviceBuffer words_;  // pinned
};

}  // namespace tf::sdk::cuda
