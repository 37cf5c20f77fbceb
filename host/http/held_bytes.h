#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "host/http/limits.h"
#include "host/http/request.h"

namespace tf::http {

// One holder's share of a total that several threads keep.
class HeldBytes {
 public:
  using Total = std::shared_ptr<std::atomic<size_t>>;

  explicit HeldBytes(Total total, size_t bytes = 0) : total_(std::move(total)) { set(bytes); }
  HeldBytes(const HeldBytes&) = delete;
  HeldBytes& operator=(const HeldBytes&) = delete;
  ~HeldBytes() { set(0); }

  void set(size_t bytes) { *total_ += bytes - std::exchange(bytes_, bytes); }
  void add(size_t bytes) { set(bytes_ + bytes); }

  // Throws a 503 if the total is past its limit, unless this share is small.
  void check_room() const {
    if (bytes_ <= kSmallHeldBytes || *total_ <= kMaxHeldBytes) return;
    throw StatusError(503, "the server already holds " + std::to_string(kMaxHeldBytes >> 30) +
                               " GiB of requests and their replies; try again soon");
  }

 private:
  Total total_;
  size_t bytes_ = 0;
};

}  // namespace tf::http
