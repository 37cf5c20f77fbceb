#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tf::sdk {

// A lane's first `position` tokens.
struct Prefix {
  uint32_t lane = 0;
  uint32_t position = 0;
  std::span<const uint32_t> pages;
  uint32_t replay_rows = 0;  // that its recurrent state lacks: none after a window
};

// Stretches of a target's memory, in order. Adjacent ones are joined, so that they move in few copies.
class Regions {
 public:
  struct Region {
    std::byte* data;
    size_t bytes;  // of each row
    size_t rows = 1;
    size_t stride = 0;
  };

  template <typename T>
  void add(T* values, size_t count) {
    auto* data = reinterpret_cast<std::byte*>(values);
    if (count == 0) return;
    if (std::exchange(cut_, false) || list_.back().data + list_.back().bytes != data) list_.push_back({data, 0});
    list_.back().bytes += count * sizeof(T);
    bytes_ += count * sizeof(T);
  }

  void add_rows(std::byte* data, size_t bytes, size_t rows, size_t stride) {
    list_.push_back({data, bytes, rows, stride});
    bytes_ += rows * bytes;
    cut();
  }

  // What is added next may lie in another allocation. One CUDA copy cannot span two, even if they are adjacent.
  void cut() { cut_ = true; }

  std::span<const Region> list() const { return list_; }
  uint64_t bytes() const { return bytes_; }

 private:
  std::vector<Region> list_;
  uint64_t bytes_ = 0;
  bool cut_ = true;
};

}  // namespace tf::sdk
