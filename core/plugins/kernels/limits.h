// What a block may use on each SM, and whether a recorded launch stays within that.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/plugins/kernels/records.h"

namespace tf::core {

struct SmLimits {
  uint32_t compute_capability = 0;
  uint32_t sm_threads = 0;
  uint32_t opt_in_shared_bytes = 0;
  bool has_clusters = false;
  uint32_t block_threads = 1024;
  uint32_t block_registers = 65536;
  uint32_t default_shared_bytes = 48 * 1024;
};

// sm_80, 86, 89, 90, 120 and 121.
std::span<const SmLimits> known_sms();

enum class Limit { kUndeclared, kThreads, kLaunchBound, kThreadRegisters, kBlockRegisters, kShared, kOptIn, kCluster };

struct Excess {
  Limit limit;
  std::string text;
};

// Empty if the launch fits.
std::vector<Excess> excesses(const KernelRecord& record, const SmLimits& sm);

}  // namespace tf::core
