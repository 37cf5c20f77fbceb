#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tf::sdk {

// Hands out addresses and never touches them, so a plan can build the real program on memory that does not exist.
class Arena {
 public:
  static constexpr size_t kAlignment = 256;

  // One that only measures. Its addresses are not null, since null means "absent" in many ops.
  Arena() = default;
  explicit Arena(void* base) : base_(reinterpret_cast<uintptr_t>(base)) {}

  template <typename T>
  T* take(size_t count) {
    const uintptr_t address = base_ + used_;
    used_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    peak_ = std::max(peak_, used_);
    return reinterpret_cast<T*>(address);
  }

  size_t used() const { return used_; }
  size_t peak() const { return peak_; }
  // Lets everything taken since used() was `mark` be taken again.
  void rewind(size_t mark) { used_ = mark; }

 private:
  uintptr_t base_ = kAlignment;
  size_t used_ = 0;
  size_t peak_ = 0;
};

}  // namespace tf::sdk
