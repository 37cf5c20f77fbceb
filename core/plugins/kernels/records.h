// What a plugin says of its GPU kernels, and which of them a card would run.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abi/kernels.h"
#include "core/plugins/plugin.h"

namespace tf::core {

// A copy of a tf_kernel_record, which explains the fields.
struct KernelRecord {
  uint64_t index = 0;  // for `record_at` and `usage_at`
  uint32_t compute_capability = 0;
  std::string architecture;
  std::string symbol;
  std::string name;
  uint32_t registers = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t launch_bound = 0;
  uint32_t threads = 0;
  uint32_t dynamic_shared_bytes = 0;
  bool shared_opt_in = false;
  uint32_t cluster_blocks = 1;
};

// Null for a plugin without tf.kernels/1.
const tf_kernels* kernels_table(const Plugin& plugin);

// Empty for a null table. Both throw InputError for a malformed record.
std::vector<KernelRecord> read_records(const tf_kernels* table);
inline std::vector<KernelRecord> read_records(const Plugin& plugin) { return read_records(kernels_table(plugin)); }

// Code runs on its own SM and, unless it is an "a" build, on the later ones of the same major version.
bool runs_on(const KernelRecord& record, uint32_t compute_capability);
// Of one kernel's records, the one whose code the driver loads on such a card; null if none runs there.
const KernelRecord* record_for_card(std::span<const KernelRecord> builds, uint32_t compute_capability);

// "sm_80", "sm_90a", ..., in rising order.
std::vector<std::string> architectures(std::span<const KernelRecord> records);

// Why a plugin that has GPU kernels can run none on such a card. Nothing if it can, if it declares no kernels, or for
// a compute capability of 0.
std::optional<std::string> missing_image(std::span<const KernelRecord> records, uint32_t compute_capability);
inline std::optional<std::string> missing_image(const Plugin& plugin, uint32_t compute_capability) {
  return compute_capability == 0 ? std::nullopt : missing_image(read_records(plugin), compute_capability);
}

}  // namespace tf::core
