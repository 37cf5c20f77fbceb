#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "core/models/vision/tower_instance.h"

namespace tf::core {

// Pictures' rows by their content, so that each goes through the tower once. The least recently used go first, but
// are still found for as long as a request holds them. Any thread may use it.
class RowCache {
 public:
  using Rows = std::shared_ptr<const Encoding>;

  explicit RowCache(uint64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // Null unless that tower has made them.
  Rows find(const std::string& content, const std::string& tower_id);
  // Of callers that miss at once, one runs `make` and the others wait for it. If it throws, the next one tries.
  Rows find_or_make(const std::string& content, const std::string& tower_id, const std::function<Encoding()>& make,
                    const IsCancelled& is_cancelled);

  uint64_t bytes() const;

 private:
  struct Entry {
    std::weak_ptr<const Encoding> rows;
    Rows kept;
    uint64_t used_at = 0;
  };

  // With the lock held.
  Rows look_up(const std::string& content, const std::string& tower_id);
  void keep(Entry& entry, const Rows& rows);
  void release(Entry& entry);

  const uint64_t capacity_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable made_;
  std::map<std::string, Entry> entries_;
  std::map<uint64_t, Entry*> kept_by_use_;
  std::set<std::string> being_made_;
  uint64_t bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace tf::core
