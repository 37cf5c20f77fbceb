// The three promises of exactness, and the ways to move a lane. Each check returns its evidence or throws the fault.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/plugins/language_instance.h"

namespace tf::check {

inline constexpr uint32_t kStreamCount = 3;

class Promises {
 public:
  explicit Promises(core::LanguageInstance& instance) : instance_(instance) {}

  // Comes first: the others are held to the rows that it notes.
  std::string plain_steps_repeat();
  std::string drafted_equals_plain();
  std::string resumed_equals_fresh();
  std::string concurrent_equals_solo();
  std::string mixed_passes_equal_solo();
  std::string window_logprobs_hold();
  std::string prompt_logprobs_hold();
  std::string snapshot_continues();
  std::string damaged_snapshots_are_refused();
  std::string snapshot_after_windows_continues();
  // Leaves the successor in the first instance's place.
  std::string handover_continues(const std::function<std::unique_ptr<core::LanguageInstance>()>& create_successor);

 private:
  struct Saved {
    uint32_t position;
    std::vector<std::byte> state;
  };

  uint32_t last_lane() const { return instance_.config().lanes - 1; }
  // How many streams can be open at once, and the most rows that a window of theirs may have.
  uint32_t most_streams() const;
  uint32_t widest_window() const;
  Saved save_midway();

  core::LanguageInstance& instance_;
  std::vector<std::vector<uint64_t>> plain_;  // [stream][row]
};

}  // namespace tf::check
