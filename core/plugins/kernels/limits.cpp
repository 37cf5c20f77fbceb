#include "core/plugins/kernels/limits.h"

#include <fmt/core.h>

namespace tf::core {
namespace {

constexpr uint32_t kKiB = 1024;
constexpr uint32_t kThreadRegisters = 255;

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

// Registers are given out a warp at a time, in units of 256. The warps are dealt to the SM's four partitions, each of
// which has a quarter of the registers, so the fullest partition decides.
uint64_t block_registers(const KernelRecord& record) {
  const uint64_t warps = round_up(record.threads, 32) / 32;
  return round_up(uint64_t{32} * record.registers, 256) * round_up(warps, 4);
}

}  // namespace

std::span<const SmLimits> known_sms() {
  static constexpr SmLimits kSms[] = {{80, 2048, 163 * kKiB, false}, {86, 1536, 99 * kKiB, false},
                                      {89, 1536, 99 * kKiB, false},  {90, 2048, 227 * kKiB, true},
                                      {120, 1536, 99 * kKiB, true},  {121, 1536, 99 * kKiB, true}};
  return kSms;
}

std::vector<Excess> excesses(const KernelRecord& record, const SmLimits& sm) {
  std::vector<Excess> found;
  const auto at_most = [&](Limit limit, uint64_t used, const char* what, uint64_t most, const char* whose) {
    if (used > most) found.push_back({limit, fmt::format("{} {}, over {} {}", used, what, whose, most)});
  };
  if (record.threads == 0) found.push_back({Limit::kUndeclared, "no launch of it is declared"});
  at_most(Limit::kThreads, record.threads, "threads", sm.block_threads, "a block's");
  if (record.launch_bound != 0) {
    at_most(Limit::kLaunchBound, record.threads, "threads", record.launch_bound, "its launch bound of");
  }
  at_most(Limit::kThreadRegisters, record.registers, "registers", kThreadRegisters, "a thread's");
  at_most(Limit::kBlockRegisters, block_registers(record), "registers", sm.block_registers, "a block's");
  const uint64_t shared_bytes = uint64_t{record.static_shared_bytes} + record.dynamic_shared_bytes;
  if (record.shared_opt_in) {
    at_most(Limit::kShared, shared_bytes, "shared bytes", sm.opt_in_shared_bytes, "a block's");
  } else {
    at_most(Limit::kOptIn, shared_bytes, "shared bytes with no opt-in", sm.default_shared_bytes, "the default");
  }
  if (record.cluster_blocks > 1 && !sm.has_clusters) {
    found.push_back(
        {Limit::kCluster, fmt::format("a cluster of {} blocks, where there are none", record.cluster_blocks)});
  }
  return found;
}

}  // namespace tf::core
