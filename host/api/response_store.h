#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace tf::host {

// The items of past responses, in memory, for `previous_response_id` and `item_reference`. A client finds only its own.
// When it is full, the client that holds the most loses what it has used least recently. Any thread may call it.
class ResponseStore {
 public:
  // The text of a JSON array of items, which is smaller than its value.
  using Items = std::shared_ptr<const std::string>;

  explicit ResponseStore(size_t most_bytes) : most_bytes_(most_bytes) {}

  // `items` follow those kept under `previous`, which may be empty.
  void keep(const std::string& client, const std::string& id, const std::string& previous, std::string items);
  // All that lead up to and include those under `id`, oldest first. None unless all are still there.
  std::vector<Items> find(const std::string& client, const std::string& id);

 private:
  struct Entry {
    std::string id;
    std::string previous;
    Items items;

    size_t bytes() const;
  };
  struct Shelf {
    std::list<Entry> entries;  // the last was used last
    std::unordered_map<std::string, std::list<Entry>::iterator> by_id;
    size_t bytes = 0;

    std::vector<Items> use(std::string id);
  };

  const size_t most_bytes_;
  std::mutex mutex_;
  std::map<std::string, Shelf> shelves_;
  size_t bytes_ = 0;
};

}  // namespace tf::host
