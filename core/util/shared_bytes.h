#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "core/util/descriptor.h"

namespace tf::core {

// A buffer that another process can map, given its descriptor, so that pixels and embedding rows need no copy. The
// constructors throw std::bad_alloc.
class SharedBytes {
 public:
  // To be filled. It is on the heap if it is small, or if the system refuses a file in memory.
  explicit SharedBytes(size_t size);
  // On the heap.
  explicit SharedBytes(std::string_view bytes);
  // Maps another process's, read-only.
  SharedBytes(const Descriptor& file, size_t size);
  SharedBytes(const SharedBytes&) = delete;
  SharedBytes& operator=(const SharedBytes&) = delete;
  ~SharedBytes();

  // Lets that many mapped ones keep their descriptors, so that they can be sent back. At first none may.
  static void keep_descriptors(size_t count);

  char* data() { return data_; }
  std::string_view view() const { return {data_, size_}; }
  // Open only if the bytes can be sent without a copy.
  const Descriptor& file() const { return file_; }

 private:
  void map(const Descriptor& file, int protection);
  void allocate();

  size_t size_;
  std::unique_ptr<char[]> heap_;
  char* data_ = nullptr;
  Descriptor file_;
  bool is_counted_ = false;
};

}  // namespace tf::core
