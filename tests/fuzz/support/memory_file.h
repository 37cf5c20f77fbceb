#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/util/descriptor.h"

// For the parsers that take a path.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(memfd_create("input", 0)) {
    if (!file_.write_all(bytes)) std::abort();
  }

  std::filesystem::path path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  tf::core::Descriptor file_;
};
