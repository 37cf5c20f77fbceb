#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/models/swappable.h"
#include "core/serving/lanes/batcher.h"

namespace tf::core {

// What decides how lanes can go from one instance to another. Made on the instance's thread.
struct LaneTraits {
  explicit LaneTraits(LanguageInstance& instance);

  bool counts_pages_as(const LaneTraits& other) const;
  bool shares_lanes_with(const LaneTraits& other) const;
  bool reads_snapshots_of(const LaneTraits& other) const;

  uint32_t page_tokens = 0;
  uint64_t pool_tokens = 0;
  std::optional<std::string> layout_id;
  std::set<void*> lane_buffers;
  std::optional<std::string> format_id;
  uint32_t lookahead = 0;
  bool saves_windows = false;
};

// Moves the lanes of a paused batcher to another instance: by snapshot where there is one, and otherwise by replaying
// their tokens.
class LaneMover {
 public:
  // On the old instance's thread. Runs a last round, and saves the lanes that can be saved.
  void save(Batcher& batcher, LanguageInstance& from, const LaneTraits& traits);

  // On the new instance's thread, which has no open lane. Throws PluginError if that instance is of no use.
  SwapWay reopen(Batcher& batcher, LanguageInstance& to) const;

  // On the old instance's thread, after `save`: Batcher::take_begun, with the states that were saved.
  std::vector<std::unique_ptr<Stream>> take_begun(Batcher& batcher);

 private:
  struct Saved {
    std::shared_ptr<std::byte[]> data;
    uint64_t bytes = 0;
    uint32_t position = 0;

    // Returns the lane's position: 0 if it is still at its start.
    uint32_t operator()(LanguageInstance& to, uint32_t lane) const;
  };

  std::map<uint32_t, Saved> saved_;  // by lane
};

}  // namespace tf::core
