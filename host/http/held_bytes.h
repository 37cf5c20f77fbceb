#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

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
  size_t total() const { return *total_; }

 private:
  Total total_;
  size_t bytes_ = 0;
};

}  // namespace tf::http
