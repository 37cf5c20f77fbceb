#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "core/util/descriptor.h"

namespace tf::core {

// A buffer that another process can map, given its descriptor, so that pixels and embedding rows need no copy.
class SharedBytes {
 public:
  // To be filled. A small one is on the heap and has no descriptor. Throws std::bad_alloc.
  explicit SharedBytes(size_t size);
  // Maps another process's, read-only. Throws std::bad_alloc.
  SharedBytes(const Descriptor& file, size_t size);
  SharedBytes(const SharedBytes&) = delete;
  SharedBytes& operator=(const SharedBytes&) = delete;
  ~SharedBytes();

  char* data() { return data_; }
  std::string_view view() const { return {data_, size_}; }
  // Open only if the bytes can be passed on without a copy. Together these take at most a quarter of the descriptors
  // that the process may have.
  const Descriptor& file() const { return file_; }

 private:
  void map(const Descriptor& file, int protection);

  size_t size_;
  std::unique_ptr<char[]> heap_;
  char* data_ = nullptr;
  Descriptor file_;
};

}  // namespace tf::core
