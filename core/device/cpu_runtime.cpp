#include <cstdlib>
#include <stdexcept>

#include "core/device/runtime.h"
#include "core/memory/budget.h"

namespace tf::core {
namespace {

class CpuRuntime final : public Runtime {
 public:
  void attach_thread() override {}
  uint64_t measure_budget() override { return host_budget(available_host_bytes()); }

  // Never touched here, so a large KV pool costs only the pages that come to be used.
  void* allocate(uint32_t /*memory*/, uint64_t bytes) override {
    constexpr size_t kAlignment = 256;
    void* data = nullptr;
    if (posix_memalign(&data, kAlignment, bytes) != 0) throw std::runtime_error("the system is out of memory");
    return data;
  }
  void deallocate(uint32_t /*memory*/, void* data) noexcept override { std::free(data); }

  void* create_stream() override { return nullptr; }
  void destroy_stream(void* /*stream*/) noexcept override {}
};

}  // namespace

std::unique_ptr<Runtime> open_cpu_runtime() { return std::make_unique<CpuRuntime>(); }

}  // namespace tf::core
