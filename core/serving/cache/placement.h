#pragma once

#include <cstdint>
#include <optional>

namespace tf::core {

// That a cache keeps; every lookup goes through them all.
inline constexpr uint64_t kMostStates = 4096;

struct CacheNeeds {
  std::optional<uint64_t> wanted_bytes;  // --prompt-cache-gib
  bool has_disk = false;
  bool context_was_given = false;
  uint64_t least_state_bytes = 0;
  uint64_t full_state_bytes = 0;  // at the end of the context
  // What is free once the model is loaded; `card_bytes` is 0 unless the target has memory of its own.
  uint64_t card_bytes = 0;
  uint64_t host_bytes = 0;
};

struct CachePlacement {
  bool on_device = false;
  uint64_t bytes = 0;
  uint64_t block_bytes = 0;
};

// Where kept states live and how much they may take. `bytes` is less than was wanted if that much is not free.
CachePlacement place_cache(const CacheNeeds& needs);

}  // namespace tf::core
