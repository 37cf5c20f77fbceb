// The half of a kernel's record that no compiler knows: how widely it is launched.
#pragma once

#include <cstdint>
#include <vector>

namespace tf::sdk::records {

// Dynamic shared memory past this is opted into. The other 16 of the default 48 KiB are left for static arrays.
inline constexpr uint32_t kSharedBytesWithoutOptIn = 32 * 1024;

struct DeclaredLaunch {
  const void* function;  // the kernel's address on the host
  uint32_t threads;
  uint32_t shared_bytes;
};

// Complete once the library's static initialisers have run.
inline std::vector<DeclaredLaunch>& declared_launches() {
  static std::vector<DeclaredLaunch> launches;
  return launches;
}

// Naming `kDeclared` anywhere in the code declares the launch when the library loads, whether or not that code runs.
template <auto kKernel, uint32_t kThreads, uint32_t kSharedBytes>
struct Declaration {
  static inline const bool kDeclared =
      (declared_launches().push_back({reinterpret_cast<const void*>(kKernel), kThreads, kSharedBytes}), true);
};

}  // namespace tf::sdk::records
