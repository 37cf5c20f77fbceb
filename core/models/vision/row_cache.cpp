#include "core/models/vision/row_cache.h"

#include <chrono>

namespace tf::core {
namespace {

// Each new entry has them all looked over.
constexpr size_t kMostKept = 4096;
constexpr std::chrono::milliseconds kCancelPeriod(50);

uint64_t size_of(const Encoding& encoding) { return encoding.rows->view().size(); }

}  // namespace

RowCache::Rows RowCache::find(const std::string& content, const std::string& tower_id) {
  const std::lock_guard lock(mutex_);
  return look_up(content, tower_id);
}

RowCache::Rows RowCache::find_or_make(const std::string& content, const std::string& tower_id,
                                      const std::function<Encoding()>& make, const IsCancelled& is_cancelled) {
  std::unique_lock lock(mutex_);
  while (being_made_.contains(content)) {
    throw_if_cancelled(is_cancelled);
    made_.wait_for(lock, kCancelPeriod);
  }
  if (Rows rows = look_up(content, tower_id)) return rows;
  being_made_.insert(content);
  lock.unlock();

  Rows rows;
  std::exception_ptr failure;
  try {
    rows = std::make_shared<const Encoding>(make());
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  being_made_.erase(content);
  made_.notify_all();
  if (failure) std::rethrow_exception(failure);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.rows.expired(); });
  keep(entries_[content], rows);
  return rows;
}

uint64_t RowCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

RowCache::Rows RowCache::look_up(const std::string& content, const std::string& tower_id) {
  const auto entry = entries_.find(content);
  Rows rows = entry == entries_.end() ? nullptr : entry->second.rows.lock();
  if (!rows || rows->tower_id != tower_id) return nullptr;
  keep(entry->second, rows);
  return rows;
}

void RowCache::keep(Entry& entry, const Rows& rows) {
  release(entry);
  entry.rows = rows;
  if (size_of(*rows) > capacity_bytes_) return;
  entry.kept = rows;
  entry.used_at = ++uses_;
  kept_by_use_[entry.used_at] = &entry;
  bytes_ += size_of(*rows);
  while (bytes_ > capacity_bytes_ || kept_by_use_.size() > kMostKept) release(*kept_by_use_.begin()->second);
}

void RowCache::release(Entry& entry) {
  if (!entry.kept) return;
  bytes_ -= size_of(*entry.kept);
  kept_by_use_.erase(entry.used_at);
  entry.kept.reset();
}

}  // namespace tf::core
