#include "core/plugins/retired_addresses.h"

#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace tf::core {
namespace {

using Extents = std::vector<std::pair<uintptr_t, size_t>>;  // base and bytes

Extents mapped_libraries() {
  Extents all;
  const auto add = [](dl_phdr_info* library, size_t /*size*/, void* to) {
    size_t bytes = 0;
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD) bytes = std::max<size_t>(bytes, segment.p_vaddr + segment.p_memsz);
    }
    static_cast<Extents*>(to)->emplace_back(library->dlpi_addr, bytes);
    return 0;
  };
  dl_iterate_phdr(add, &all);
  return all;
}

}  // namespace

void unload_and_retire_addresses(const std::function<void()>& unload) {
  const Extents before = mapped_libraries();
  unload();
  // This fails, as it should, for those that are still mapped.
  for (const auto& [base, bytes] : before) {
    (void)mmap(reinterpret_cast<void*>(base), bytes, PROT_NONE,  // NOLINT(performance-no-int-to-ptr)
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  }
}

}  // namespace tf::core
