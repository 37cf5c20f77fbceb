#include "core/plugins/kernels/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/util/error.h"

namespace tf::core {

const tf_kernels* kernels_table(const Plugin& plugin) {
  return static_cast<const tf_kernels*>(plugin.capability(TF_KERNELS));
}

std::vector<KernelRecord> read_records(const tf_kernels* table) {
  std::vector<KernelRecord> records;
  if (table == nullptr || !TF_HAS(table, tf_kernels, record_at) || table->record_at == nullptr) return records;
  for (uint64_t index = 0; const tf_kernel_record* record = table->record_at(index); ++index) {
    if (!TF_HAS(record, tf_kernel_record, cluster_blocks) || record->architecture == nullptr ||
        record->symbol == nullptr) {
      throw InputError(fmt::format("kernel record {} is too short, or lacks its architecture or symbol", index));
    }
    records.push_back({.index = index,
                       .compute_capability = record->compute_capability,
                       .architecture = record->architecture,
                       .symbol = record->symbol,
                       .name = record->name != nullptr ? record->name : record->symbol,
                       .registers = record->registers,
                       .static_shared_bytes = record->static_shared_bytes,
                       .launch_bound = record->launch_bound,
                       .threads = record->threads,
                       .dynamic_shared_bytes = record->dynamic_shared_bytes,
                       .shared_opt_in = record->shared_opt_in != 0,
                       .cluster_blocks = record->cluster_blocks});
  }
  return records;
}

bool runs_on(const KernelRecord& record, uint32_t compute_capability) {
  if (record.architecture.ends_with('a')) return record.compute_capability == compute_capability;
  return record.compute_capability / 10 == compute_capability / 10 && record.compute_capability <= compute_capability;
}

const KernelRecord* record_for_card(std::span<const KernelRecord> builds, uint32_t compute_capability) {
  const auto rank = [](const KernelRecord& record) {
    return std::pair(record.compute_capability, record.architecture.ends_with('a'));
  };
  const KernelRecord* best = nullptr;
  for (const KernelRecord& record : builds) {
    if (runs_on(record, compute_capability) && (best == nullptr || rank(record) > rank(*best))) best = &record;
  }
  return best;
}

std::vector<std::string> architectures(std::span<const KernelRecord> records) {
  std::set<std::pair<uint32_t, std::string>> ordered;
  for (const KernelRecord& record : records) ordered.emplace(record.compute_capability, record.architecture);
  std::vector<std::string> names;
  names.reserve(ordered.size());
  for (const auto& [compute_capability, name] : ordered) names.push_back(name);
  return names;
}

std::optional<std::string> missing_image(std::span<const KernelRecord> records, uint32_t compute_capability) {
  if (compute_capability == 0 || records.empty() || record_for_card(records, compute_capability) != nullptr) {
    return std::nullopt;
  }
  return fmt::format("it has no kernel image for sm_{}, only for {}; rebuild it with -DTF_CUDA_ARCHITECTURES={}{}",
                     compute_capability, fmt::join(architectures(records), ", "), compute_capability,
                     compute_capability == 90 ? "a" : "");
}

}  // namespace tf::core
