#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <stdexcept>

#include "core/device/budget.h"
#include "core/device/runtime.h"

namespace tf::core {
namespace {

// A large buffer is mapped, since malloc would keep its pages once it is freed: a workspace for each thread that a swap
// has ended. Under AddressSanitizer none is, so that overruns show.
#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT: GCC before 14 lacks it, and Clang lacks GCC's macro
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr uint64_t kLeastMappedBytes = UINT64_MAX;
#else
constexpr uint64_t kLeastMappedBytes = uint64_t{128} << 10;
#endif

class CpuRuntime final : public Runtime {
 public:
  void attach_thread() override {}
  uint64_t measure_budget() override { return host_budget(available_host_bytes()); }

  // Never touched here, so a large KV pool costs only the pages that come to be used.
  void* allocate(uint32_t /*memory*/, uint64_t bytes) override {
    constexpr size_t kAlignment = 256;
    void* data = nullptr;
    if (bytes < kLeastMappedBytes) {
      if (posix_memalign(&data, kAlignment, bytes) == 0) return data;
    } else if (data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               data != MAP_FAILED) {
      const std::lock_guard lock(mutex_);
      mapped_bytes_[data] = bytes;
      return data;
    }
    throw std::runtime_error("the system is out of memory");
  }

  void deallocate(uint32_t /*memory*/, void* data) noexcept override {
    const std::lock_guard lock(mutex_);
    if (const auto mapping = mapped_bytes_.extract(data)) {
      munmap(data, mapping.mapped());
    } else {
      std::free(data);
    }
  }

  void* create_stream() override { return nullptr; }
  void destroy_stream(void* /*stream*/) noexcept override {}

 private:
  std::mutex mutex_;
  std::map<void*, uint64_t> mapped_bytes_;
};

}  // namespace

std::unique_ptr<Runtime> open_cpu_runtime() { return std::make_unique<CpuRuntime>(); }

}  // namespace tf::core
