#include "core/plugins/kernels/live.h"

#include <fmt/core.h>

#include <stdexcept>

#include "core/util/abi_error.h"

#ifdef TF_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace tf::core {

SmLimits driver_limits() {
#ifdef TF_WITH_CUDA
  int ordinal = 0;
  cudaDeviceProp card{};
  cudaError_t status = cudaGetDevice(&ordinal);
  if (status == cudaSuccess) status = cudaGetDeviceProperties(&card, ordinal);
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    throw std::runtime_error(fmt::format("cannot read the card's limits: {}", cudaGetErrorString(status)));
  }
  return {.compute_capability = static_cast<uint32_t>(card.major * 10 + card.minor),
          .sm_threads = static_cast<uint32_t>(card.maxThreadsPerMultiProcessor),
          .opt_in_shared_bytes = static_cast<uint32_t>(card.sharedMemPerBlockOptin),
          .has_clusters = card.clusterLaunch != 0,
          .block_threads = static_cast<uint32_t>(card.maxThreadsPerBlock),
          .block_registers = static_cast<uint32_t>(card.regsPerBlock),
          .default_shared_bytes = static_cast<uint32_t>(card.sharedMemPerBlock)};
#else
  throw std::runtime_error("cannot read the card's limits: this build has no CUDA");
#endif
}

std::vector<std::string> differences(const SmLimits& table, const SmLimits& driver) {
  std::vector<std::string> found;
  const auto compare = [&](const char* what, auto SmLimits::*field) {
    if (table.*field == driver.*field) return;
    found.push_back(fmt::format("{}: {} in the table, {} by the driver", what, table.*field, driver.*field));
  };
  compare("threads an SM", &SmLimits::sm_threads);
  compare("shared bytes with opt-in", &SmLimits::opt_in_shared_bytes);
  compare("clusters", &SmLimits::has_clusters);
  compare("threads a block", &SmLimits::block_threads);
  compare("registers a block", &SmLimits::block_registers);
  compare("shared bytes by default", &SmLimits::default_shared_bytes);
  return found;
}

std::vector<std::string> differences_when_loaded(const tf_kernels& table, const KernelRecord& record) {
  tf_kernel_usage usage{};
  usage.size = TF_KERNEL_USAGE_SIZE;
  AbiError error;
  if (table.usage_at(record.index, &usage, error.get()) != TF_OK) return {"it does not load: " + error.text()};

  std::vector<std::string> found;
  const auto compare = [&](const char* what, uint32_t recorded, uint32_t loaded) {
    if (recorded != loaded) found.push_back(fmt::format("{} {} recorded, {} loaded", recorded, what, loaded));
  };
  compare("registers", record.registers, usage.registers);
  compare("static shared bytes", record.static_shared_bytes, usage.static_shared_bytes);
  if (record.threads > usage.most_threads) {
    found.push_back(
        fmt::format("{} threads, over the {} that the driver allows it", record.threads, usage.most_threads));
  }
  return found;
}

}  // namespace tf::core
