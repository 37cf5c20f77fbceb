#include "sdk/records/records.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "sdk/records/image.h"
#include "sdk/records/launch.h"

#ifdef TF_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace tf::sdk::records {
namespace {

bool is_function_of(const char* symbol, const void* function) {
  const auto [first, last] = host_functions().equal_range(symbol);
  return std::any_of(first, last, [&](const auto& entry) { return entry.second == function; });
}

tf_kernel_record with_widest_launch(const CompiledKernel& kernel) {
  tf_kernel_record record{};
  record.size = TF_KERNEL_RECORD_SIZE;
  record.compute_capability = kernel.compute_capability;
  record.architecture = kernel.architecture;
  record.symbol = kernel.symbol;
  record.name = kernel.name;
  record.registers = kernel.registers;
  record.static_shared_bytes = kernel.static_shared_bytes;
  record.launch_bound = kernel.launch_bound;
  record.cluster_blocks = kernel.cluster_blocks;
  for (const DeclaredLaunch& launch : declared_launches()) {
    if (!is_function_of(kernel.symbol, launch.function)) continue;
    record.threads = std::max(record.threads, launch.threads);
    record.dynamic_shared_bytes = std::max(record.dynamic_shared_bytes, launch.shared_bytes);
  }
  // For any other SM a Hopper-only kernel is an empty function, which is never given its shared memory.
  if (is_hopper_only(kernel.name) && std::string_view(kernel.architecture) != "sm_90a") {
    record.dynamic_shared_bytes = 0;
  }
  record.shared_opt_in = record.dynamic_shared_bytes > kSharedBytesWithoutOptIn ? 1 : 0;
  return record;
}

const std::vector<tf_kernel_record>& all_records() {
  static const std::vector<tf_kernel_record> records = [] {
    std::vector<tf_kernel_record> joined;
    if (compiled_kernels == nullptr) return joined;
    for (const CompiledKernel* kernel = compiled_kernels(); kernel->symbol != nullptr; ++kernel) {
      joined.push_back(with_widest_launch(*kernel));
    }
    return joined;
  }();
  return records;
}

// Returns why it could not, or null.
const char* ask_driver([[maybe_unused]] const char* symbol, [[maybe_unused]] tf_kernel_usage& usage) {
#ifdef TF_WITH_CUDA
  const auto function = host_functions().find(symbol);
  if (function == host_functions().end()) return "the function was never registered with the CUDA runtime";
  cudaFuncAttributes attributes{};
  if (const cudaError_t status = cudaFuncGetAttributes(&attributes, function->second); status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    return cudaGetErrorString(status);
  }
  usage.registers = static_cast<uint32_t>(attributes.numRegs);
  usage.static_shared_bytes = static_cast<uint32_t>(attributes.sharedSizeBytes);
  usage.most_threads = static_cast<uint32_t>(attributes.maxThreadsPerBlock);
  return nullptr;
#else
  return "the plugin was built without CUDA";
#endif
}

}  // namespace

const tf_kernel_record* record_at(uint64_t index) noexcept {
  return index < all_records().size() ? &all_records()[index] : nullptr;
}

tf_status usage_at(uint64_t index, tf_kernel_usage* usage, tf_error* error) noexcept {
  const tf_kernel_record* record = record_at(index);
  const bool well_asked = record != nullptr && usage != nullptr && TF_HAS(usage, tf_kernel_usage, most_threads);
  const char* failure = well_asked ? ask_driver(record->symbol, *usage) : "no such record, or no room for its usage";
  if (failure == nullptr) return TF_OK;
  if (error != nullptr && TF_HAS(error, tf_error, message)) {
    std::snprintf(error->message, sizeof(error->message), "%s", failure);
  }
  return well_asked ? TF_UNSUPPORTED : TF_BAD_ARGUMENT;
}

const tf_kernel_record* record_of(const void* function) {
  for (const tf_kernel_record& record : all_records()) {
    if (is_function_of(record.symbol, function)) return &record;
  }
  return nullptr;
}

}  // namespace tf::sdk::records
