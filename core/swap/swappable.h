#pragma once

#include <cstdint>
#include <memory>

#include "core/device/target.h"
#include "core/loader/plugin.h"

namespace tf::core {

class Checkpoint;

// What a plugin is wanted for.
struct Duty {
  const char* capability = nullptr;
  std::shared_ptr<const Checkpoint> checkpoint;
  Target target;
};

// How the work in hand went over to the new build. The first three are for lanes, best first.
enum class SwapWay : uint8_t { kInPlace, kSnapshot, kReplay, kBetweenJobs };

struct SwapOutcome {
  SwapWay way = SwapWay::kBetweenJobs;  // the worst that any lane took
  uint32_t lanes = 0;
  bool unloaded_first = false;
  double pause_seconds = 0;
  uint64_t reused_bytes = 0;  // of named buffers that the new build found filled
};

// An instance of a plugin whose build can be replaced while it serves. One thread at a time calls these.
class Swappable {
 public:
  virtual ~Swappable() = default;
  virtual Duty duty() const = 0;
  virtual std::shared_ptr<const Plugin> plugin() const = 0;
  // Returns when `plugin` serves and nothing is left of the former: no instance, no reference, and no thread that ran
  // its code. If it throws, the former serves on.
  virtual SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin) = 0;
};

}  // namespace tf::core
