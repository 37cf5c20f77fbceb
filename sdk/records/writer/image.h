// Reads what ptxas wrote of each kernel into the cubins of a linked library.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace tf::sdk::records {

struct ImageKernel {
  std::string symbol;
  uint32_t compute_capability = 0;
  std::string architecture;
  uint32_t registers = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t launch_bound = 0;
  uint32_t cluster_blocks = 1;

  auto operator<=>(const ImageKernel&) const = default;
};

// Throws std::runtime_error for anything that it cannot read: a kernel is never passed over.
std::set<ImageKernel> read_kernels(std::string_view library);

}  // namespace tf::sdk::records
