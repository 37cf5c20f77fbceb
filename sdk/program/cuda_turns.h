// Runs a long program on CUDA in short turns, between which other models get the device.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "sdk/cuda/staging.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk::cuda {

// A step that is no op, such as a copy to or from the host.
inline Step task(std::string name, double cost, std::function<void(const Queue&)> run) {
  return {.name = std::move(name),
          .on_cuda = [run = std::move(run)](const Queue& queue, const Pass& /*pass*/) { run(queue); },
          .cost = cost};
}

// Does the uploads, which lie in a named buffer, unless an earlier holder has filled it.
void fill_once(const tf_device& device, DeviceBuffer& buffer, std::span<const Upload> uploads, Staging& staging);

class Turns {
 public:
  explicit Turns(double most_milliseconds) : most_milliseconds_(most_milliseconds) {}

  // Abandons any unfinished program.
  void begin(Steps steps) {
    steps_ = std::move(steps);
    next_ = 0;
  }
  // Queues the steps whose costs fit a turn, at least one, and waits for them. True when none is left.
  bool take(const Queue& queue);

 private:
  const double most_milliseconds_;
  Steps steps_;
  size_t next_ = 0;
  double pace_ = 1;  // this card's milliseconds for a unit of Step::cost; it decides only where turns end
};

}  // namespace tf::sdk::cuda
