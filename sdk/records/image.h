// The half of a kernel's record that comes from the plugin's own image.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace tf::sdk::records {

struct CompiledKernel {
  const char* symbol;
  const char* name;
  const char* architecture;
  uint32_t compute_capability;
  uint32_t registers;
  uint32_t static_shared_bytes;
  uint32_t launch_bound;
  uint32_t cluster_blocks;
};

// Ended by a null symbol. Written while a plugin is linked (sdk/cmake/link_with_records.sh), and absent elsewhere.
[[gnu::weak, gnu::visibility("hidden")]] const CompiledKernel* compiled_kernels();

// The host addresses of each symbol: several, if several files instantiate one template.
inline std::multimap<std::string_view, const void*>& host_functions() {
  static std::multimap<std::string_view, const void*> functions;
  return functions;
}

}  // namespace tf::sdk::records
