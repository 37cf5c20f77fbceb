#pragma once

#include <cstdint>
#include <memory>

#include "core/device/target.h"

namespace tf::core {

// The few calls that differ between targets. `memory` is a TF_MEMORY_* value. Failures throw std::runtime_error.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Readies the calling thread to use the device.
  virtual void attach_thread() = 0;
  // What a model may take of the memory that is free now.
  virtual uint64_t measure_budget() = 0;
  virtual void* allocate(uint32_t memory, uint64_t bytes) = 0;
  virtual void deallocate(uint32_t memory, void* data) noexcept = 0;
  virtual void* create_stream() = 0;
  virtual void destroy_stream(void* stream) noexcept = 0;
};

std::unique_ptr<Runtime> open_cpu_runtime();

// Fills in the first visible card, with no context opened. If there is none, returns false and sets `reason`.
bool find_cuda_card(Target& target);
// Opens the context of a card that was found.
std::unique_ptr<Runtime> open_cuda_runtime(const Target& target);

}  // namespace tf::core
