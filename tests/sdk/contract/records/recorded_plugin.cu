// An outsider's plugin, with kernels that fit and kernels that do not. None is ever launched.
#include <string_view>

#include "abi/plugin.h"
#include "sdk/cuda/kernel.cuh"
#include "sdk/records/records.h"

namespace outsider {
namespace {

struct Wide {};

template <typename Tag, int kWords>
__global__ void __launch_bounds__(256) staged(float* data) {
  __shared__ float fixed[kWords];
  extern __shared__ float sized_at_launch[];
  fixed[threadIdx.x % kWords] = sized_at_launch[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = fixed[1] + sized_at_launch[2];
}

__global__ void __launch_bounds__(128) too_wide(float* data) { data[threadIdx.x] = 1; }

// The barrier keeps all 96 values in registers at once.
__global__ void register_hungry(volatile float* data) {
  float held[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) held[i] = data[i * 1024 + threadIdx.x];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 96; ++i) data[i * 1024 + threadIdx.x] = held[95 - i];
}

}  // namespace

extern "C" __global__ void undeclared(float* data) { data[threadIdx.x] = 2; }

void launch_all(const tf::sdk::cuda::Queue& queue, float* data, uint32_t threads) {
  using tf::sdk::cuda::launch;
  launch<staged<Wide, 4>, 64, 256>(queue, 1, data);
  launch<staged<Wide, 4>, 32, 512>(queue, 1, data);
  tf::sdk::cuda::launch_up_to<staged<Wide, 100>, 256, 65536>(queue, 1, threads, threads * 256, data);
  launch<too_wide, 160>(queue, 1, data);
  launch<register_hungry, 1024>(queue, 1, data);
}

namespace {

const void* capability(const char* id) {
  static constexpr tf_kernels kKernels = [] {
    tf_kernels table{};
    table.size = TF_SIZE_THROUGH(tf_kernels, usage_at);
    table.record_at = tf::sdk::records::record_at;
    table.usage_at = tf::sdk::records::usage_at;
    return table;
  }();
  return std::string_view(id) == TF_KERNELS ? &kKernels : nullptr;
}

tf_status serves(const tf_checkpoint*, const char*, tf_error*) { return TF_NOT_SERVED; }

}  // namespace
}  // namespace outsider

const tf_plugin* tf_plugin_entry(const tf_host*) {
  static constexpr const char* kCapabilities[] = {TF_KERNELS, nullptr};
  static constexpr tf_plugin kTable = {TF_PLUGIN_SIZE, TF_ABI_VERSION,       "kernels to record",
                                       kCapabilities,  outsider::capability, outsider::serves,
                                       nullptr};
  return &kTable;
}
