#include "host/api/response_store.h"

#include <algorithm>
#include <utility>

namespace tf::host {

size_t ResponseStore::Entry::bytes() const {
  constexpr size_t kBookkeepingBytes = 512;
  return items->size() + kBookkeepingBytes;
}

// The older a turn, the later it counts as used: so the ends of a conversation go before its start, which all need.
std::vector<ResponseStore::Items> ResponseStore::Shelf::use(std::string id) {
  std::vector<Items> found;
  while (!id.empty()) {
    const auto entry = by_id.find(id);
    if (entry == by_id.end()) return {};
    entries.splice(entries.end(), entries, entry->second);
    found.push_back(entry->second->items);
    id = entry->second->previous;
  }
  std::ranges::reverse(found);
  return found;
}

void ResponseStore::keep(const std::string& client, const std::string& id, const std::string& previous,
                         std::string items) {
  items.shrink_to_fit();
  std::list<Entry> fresh{{id, previous, std::make_shared<const std::string>(std::move(items))}};
  const size_t bytes = fresh.front().bytes();
  if (bytes > most_bytes_) return;
  const std::lock_guard lock(mutex_);
  Shelf& own = shelves_[client];
  own.by_id.emplace(id, fresh.begin());
  own.entries.splice(own.entries.end(), fresh);
  own.bytes += bytes;
  bytes_ += bytes;
  own.use(id);
  while (bytes_ > most_bytes_) {
    Shelf& fullest =
        std::ranges::max_element(shelves_, {}, [](const auto& shelf) { return shelf.second.bytes; })->second;
    const Entry& oldest = fullest.entries.front();
    fullest.bytes -= oldest.bytes();
    bytes_ -= oldest.bytes();
    fullest.by_id.erase(oldest.id);
    fullest.entries.pop_front();
  }
}

std::vector<ResponseStore::Items> ResponseStore::find(const std::string& client, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto shelf = shelves_.find(client);
  return shelf != shelves_.end() ? shelf->second.use(id) : std::vector<Items>();
}

}  // namespace tf::host
