#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tf::sdk {

// Stretches of a target's memory, in order. Adjacent ones are joined, so that they move in few copies.
class Regions {
 public:
  struct Region {
    std::byte* data;
    size_t bytes;
  };

  template <typename T>
  void add(T* values, size_t count) {
    auto* data = reinterpret_cast<std::byte*>(values);
    if (count == 0) return;
    if (list_.empty() || list_.back().data + list_.back().bytes != data) list_.push_back({data, 0});
    list_.back().bytes += count * sizeof(T);
    bytes_ += count * sizeof(T);
  }

  // The `width` values at row_at(p) for the last `count` positions before `end`, or for as many as there are.
  template <typename RowAt>
  void add_last_rows(uint32_t count, uint32_t end, size_t width, const RowAt& row_at) {
    for (uint32_t position = end > count ? end - count : 0; position < end; ++position) add(row_at(position), width);
  }

  std::span<const Region> list() const { return list_; }
  uint64_t bytes() const { return bytes_; }

 private:
  std::vector<Region> list_;
  uint64_t bytes_ = 0;
};

// Either side may be in host memory or in the target's.
struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

}  // namespace tf::sdk
