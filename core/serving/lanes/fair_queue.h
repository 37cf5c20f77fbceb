#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/serving/lanes/stream.h"

namespace tf::core {

// The streams that wait for a lane, and whose turn it is. The next is of the client that holds the fewest lanes, and of
// that client's group that holds the fewest. Among equals the first to come is first, and whoever has finished a reply
// goes to the back. So one call's choices, or one client's calls, wait for each other and keep no neighbour waiting.
//
// A method that throws has changed nothing, and has left the stream with its caller.
class FairQueue {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void add(std::unique_ptr<Stream>&& stream);
  // Null if none waits.
  Stream* next();
  // Of `running`, the one that should give up its lane to `waiter`, or null. A group with no lane takes the newest of
  // the group that has the most, if that leaves the group a lane and its client no fewer than the waiter's.
  Stream* victim_for(const Stream& waiter, Streams running);
  // Lower for a stream whose client, and then whose group, holds fewer lanes.
  uint64_t standing(const Stream& stream) const;

  // `stream` is what `next` gave. It holds a lane until it is put back or finished.
  std::unique_ptr<Stream> take(const Stream& stream);
  void put_back(std::unique_ptr<Stream>&& evicted);
  void finish(const Stream& stream);

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Client& client : clients_) {
      for (const Group& group : client.groups) {
        for (const std::unique_ptr<Stream>& stream : group.waiting) visit(*stream);
      }
    }
  }
  // Appends the waiting streams that `leaves` picks to `out`, which has the capacity.
  void move_out(std::vector<std::unique_ptr<Stream>>& out, const std::function<bool(const Stream&)>& leaves);

 private:
  struct Group {
    uint64_t id;
    const Stream* only;  // for a request on its own
    uint32_t lanes = 0;
    std::list<std::unique_ptr<Stream>> waiting = {};
  };
  struct Client {
    std::string name;
    uint32_t lanes = 0;
    std::list<Group> groups = {};
  };
  struct Place {
    std::list<Client>::iterator client;
    std::list<Group>::iterator group;
  };

  static bool holds(const Group& group, const Stream& stream);
  // What is not there is at its list's end.
  Place find(const Stream& stream);
  void drop_unused();

  std::list<Client> clients_;  // with any stream that waits or holds a lane
  size_t size_ = 0;
};

}  // namespace tf::core
