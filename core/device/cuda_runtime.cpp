#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <stdexcept>

#include "core/device/budget.h"
#include "core/device/runtime.h"

namespace tf::core {
namespace {

constexpr int kCard = 0;  // CUDA_VISIBLE_DEVICES says which that is

// Plugins share this runtime's last error, and must not find ours there.
void forget_error() { static_cast<void>(cudaGetLastError()); }

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  forget_error();
  throw std::runtime_error(fmt::format("{} failed: {}", call, cudaGetErrorString(status)));
}

std::string why_no_card(cudaError_t status) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("the NVIDIA driver supports CUDA {}.{}, and this build needs {}.{}", driver / 1000,
                       driver % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  return fmt::format("no GPU is usable: {}", cudaGetErrorString(status));
}

class CudaRuntime final : public Runtime {
 public:
  explicit CudaRuntime(bool integrated) : integrated_(integrated) { attach_thread(); }

  // From CUDA 12 on, this also opens the card's primary context.
  void attach_thread() override { check(cudaSetDevice(kCard), "cudaSetDevice"); }

  uint64_t measure_budget() override {
    // There cudaMemGetInfo would count the page cache as used.
    if (integrated_) return host_budget(available_host_bytes());
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
    return card_budget(free_bytes);
  }

  void* allocate(uint32_t memory, uint64_t bytes) override {
    void* data = nullptr;
    if (memory == TF_MEMORY_PINNED) {
      check(cudaHostAlloc(&data, bytes, cudaHostAllocDefault), "cudaHostAlloc");
    } else {
      check(cudaMalloc(&data, bytes), "cudaMalloc");
    }
    return data;
  }

  // Freeing fails after a device fault, when there is nothing left to save.
  void deallocate(uint32_t memory, void* data) noexcept override {
    if ((memory == TF_MEMORY_PINNED ? cudaFreeHost(data) : cudaFree(data)) != cudaSuccess) forget_error();
  }

  void* create_stream() override {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    return stream;
  }

  void destroy_stream(void* stream) noexcept override {
    if (cudaStreamSynchronize(static_cast<cudaStream_t>(stream)) != cudaSuccess) forget_error();
    if (cudaStreamDestroy(static_cast<cudaStream_t>(stream)) != cudaSuccess) forget_error();
  }

 private:
  bool integrated_;
};

}  // namespace

bool find_cuda_card(Target& target) {
  int count = 0;
  cudaDeviceProp card{};
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) status = count == 0 ? cudaErrorNoDevice : cudaGetDeviceProperties(&card, kCard);
  if (status != cudaSuccess) {
    target.reason = why_no_card(status);
    forget_error();
    return false;
  }
  target.compute_capability = static_cast<uint32_t>(card.major * 10 + card.minor);
  target.integrated = card.integrated != 0;
  target.card_bytes = card.totalGlobalMem;
  target.description = fmt::format("{} (sm_{})", static_cast<const char*>(card.name), target.compute_capability);
  return true;
}

std::unique_ptr<Runtime> open_cuda_runtime(const Target& target) {
  return std::make_unique<CudaRuntime>(target.integrated);
}

}  // namespace tf::core
