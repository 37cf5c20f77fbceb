#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/device/lease.h"
#include "core/plugins/calls.h"
#include "core/plugins/plugin.h"

namespace tf::core {

class Checkpoint;

// What a served model needs of a plugin.
struct PluginUse {
  const char* capability = nullptr;
  std::shared_ptr<const Checkpoint> checkpoint;
  Target target;
};

// How running work moved to the new build. The first three are for lanes, best first.
enum class SwapWay : uint8_t { kInPlace, kSnapshot, kReplay, kBetweenJobs };

// What two builds made of the same input.
struct ProbeComparison {
  bool has_equal_bits = false;
  std::optional<double> kl;           // of the new build's logits from the old one's, for a language model
  std::optional<double> old_seconds;  // of a round or a job; nothing if the old build failed
  double new_seconds = 0;
};

struct SwapOutcome {
  SwapWay way = SwapWay::kBetweenJobs;  // the worst that any lane took
  uint32_t lanes = 0;
  bool unloaded_first = false;
  double pause_seconds = 0;
  uint64_t reused_bytes = 0;  // of named buffers that the new build found filled
  ProbeComparison probe;
  std::vector<uint64_t> kept;  // the ids of the requests that end on the old build
};

// An instance of a plugin whose build can be replaced while it serves. One thread at a time calls these.
class Swappable {
 public:
  virtual ~Swappable() = default;
  virtual PluginUse plugin_use() const = 0;
  virtual std::shared_ptr<const Plugin> plugin() const = 0;
  // Returns when `plugin` serves and, unless requests were kept on it, nothing is left of the old build: no instance,
  // no reference, and no thread that ran its code. If it throws, the old build goes on serving. With `is_immediate`,
  // replies cross even to a build with other bits.
  virtual SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin, bool is_immediate) = 0;
};

// Loads a build after the old one was unloaded but for its `weights`. The new build may reuse them; if it runs out of
// memory, they are freed and it is loaded again.
template <typename Load>
auto load_with_or_without(SharedBuffers& weights, const Load& load) {
  try {
    return load();
  } catch (const PluginError& error) {
    if (error.status() != TF_OUT_OF_MEMORY || weights.empty()) throw;
  }
  weights.clear();
  return load();
}

}  // namespace tf::core
