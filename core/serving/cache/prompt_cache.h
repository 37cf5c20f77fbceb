#pragma once

#include <cstdint>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/block_pool.h"
#include "core/serving/cache/disk_store.h"
#include "core/serving/cache/state.h"
#include "core/serving/request.h"

namespace tf::core {

struct CacheSetup {
  std::shared_ptr<Device> device;
  CachePlacement placement;
  uint32_t lookahead = 0;
  std::optional<DiskSetup> disk = std::nullopt;  // needs a placement in host memory
};

// Snapshots of lanes at prefixes of earlier prompts, from which later prompts resume; the least recently used is
// evicted first. It lives on the model thread. A `limit` is the last position that a prompt may resume at.
class PromptCache {
 public:
  // The snapshots that one turn of a chat saves.
  static constexpr uint32_t kSavesAhead = 3;

  PromptCache(LanguageInstance& instance, const CacheSetup& setup);

  uint32_t lookahead() const { return lookahead_; }
  // The position of the longest state in memory that serves the prompt; 0 if none does.
  uint32_t longest(std::span<const int32_t> prompt, uint32_t limit) const;
  // The most leading tokens that the prompt has in common with any state in memory.
  uint32_t most_shared(std::span<const int32_t> prompt) const;

  // Brings a lane that was just opened to the longest state that restores, and returns its position, or 0. Throws
  // PluginError if that costs the lane.
  uint32_t resume(uint32_t lane, std::span<const int32_t> prompt, uint32_t limit);
  // Whether a state at `position` would fit an empty cache.
  bool can_hold(uint32_t position) const;
  // Keeps the state of a lane that has read the prompt up to `position`, if there is room.
  void save(uint32_t lane, std::span<const int32_t> prompt, uint32_t position);

  // True if the disk has a better state than memory does, in which case it is fetched: ask again after `collect`.
  bool fetch(std::span<const int32_t> prompt, uint32_t limit);
  // Takes in the state being fetched, if it arrives within `patience`.
  void collect(std::chrono::milliseconds patience);

  // Whether the next few saves would have to allocate. `add_memory` does a little of that beforehand.
  bool wants_memory(uint32_t saves) const;
  void add_memory() { pool_.grow(); }

  // Forgets every state but keeps the memory, after a swap to a build that cannot read them.
  void start_over(uint32_t lookahead, const std::optional<DiskSetup>& disk);

  // Fills in all but the hits, which the caller counts.
  void report(CacheStatus& status) const;

 private:
  using States = std::list<std::shared_ptr<const State>>;

  States::const_iterator find(std::span<const int32_t> prompt, uint32_t limit) const;
  // Null if there is no room.
  std::shared_ptr<const State> allocate(StateKey key);
  bool evict_one();

  LanguageInstance& instance_;
  uint32_t lookahead_;
  BlockPool pool_;
  uint64_t usual_blocks_;  // of a large state
  States states_;          // the most recently used last
  std::unique_ptr<DiskStore> disk_;
  std::future<std::shared_ptr<const State>> fetching_;
  uint64_t saves_ = 0;
  uint64_t evictions_ = 0;
  uint64_t disk_reads_ = 0;
};

}  // namespace tf::core
