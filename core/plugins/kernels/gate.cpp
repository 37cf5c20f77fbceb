#include "core/plugins/kernels/gate.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/plugins/kernels/live.h"

namespace tf::core {
namespace {

using Builds = std::vector<KernelRecord>;  // one kernel's records

std::vector<Builds> by_kernel(const std::vector<KernelRecord>& records) {
  std::map<std::pair<std::string, std::string>, Builds> grouped;
  for (const KernelRecord& record : records) grouped[{record.name, record.symbol}].push_back(record);
  std::vector<Builds> kernels;
  kernels.reserve(grouped.size());
  for (auto& [key, builds] : grouped) kernels.push_back(std::move(builds));
  return kernels;
}

const SmLimits* table_row(uint32_t compute_capability) {
  const auto row = std::ranges::find(known_sms(), compute_capability, &SmLimits::compute_capability);
  return row == known_sms().end() ? nullptr : &*row;
}

// Those on which the plugin would be let load. A card outside the table brings its own limits.
std::vector<SmLimits> served_sms(const std::vector<KernelRecord>& records, const std::optional<SmLimits>& card) {
  std::vector<SmLimits> sms(known_sms().begin(), known_sms().end());
  if (card && table_row(card->compute_capability) == nullptr) sms.push_back(*card);
  std::erase_if(sms, [&](const SmLimits& sm) { return record_for_card(records, sm.compute_capability) == nullptr; });
  return sms;
}

std::string figures(const Builds& builds) {
  std::vector<std::string> usage;
  usage.reserve(builds.size());
  for (const KernelRecord& record : builds) {
    usage.push_back(fmt::format("{} {} registers, {} + {} shared bytes", record.architecture, record.registers,
                                record.static_shared_bytes, record.dynamic_shared_bytes));
  }
  return fmt::format("{} threads; {}", builds.front().threads, fmt::join(usage, "; "));
}

std::vector<std::string> table_problems(const Builds& builds, const std::vector<SmLimits>& sms) {
  std::vector<std::string> problems;
  for (const SmLimits& sm : sms) {
    const KernelRecord* record = record_for_card(builds, sm.compute_capability);
    if (record == nullptr) {
      problems.push_back(fmt::format("on sm_{}: no record", sm.compute_capability));
      continue;
    }
    for (const Excess& excess : excesses(*record, sm)) {
      problems.push_back(fmt::format("on sm_{}: {}", sm.compute_capability, excess.text));
    }
  }
  return problems;
}

LimitsLine make_line(std::string name, std::vector<std::string> problems, std::string if_passed) {
  std::string evidence = problems.empty() ? std::move(if_passed) : fmt::to_string(fmt::join(problems, "; "));
  return {std::move(name), std::move(problems), std::move(evidence)};
}

// Red if every SM of the table refuses the planted launch for the planted reason.
LimitsControl run_control(std::string name, Limit flaw, uint32_t registers, uint32_t launch_bound, uint32_t threads) {
  KernelRecord planted;
  planted.registers = registers;
  planted.launch_bound = launch_bound;
  planted.threads = threads;
  std::string evidence;
  for (const SmLimits& sm : known_sms()) {
    const std::vector<Excess> found = excesses(planted, sm);
    const auto caught = std::ranges::find(found, flaw, &Excess::limit);
    if (caught == found.end()) return {std::move(name), false, fmt::format("it fits sm_{}", sm.compute_capability)};
    evidence = caught->text;
  }
  return {std::move(name), true, evidence};
}

void note_table_level(LimitsReport& report, const std::vector<KernelRecord>& records,
                      const std::vector<SmLimits>& sms) {
  std::vector<std::string> checked;
  checked.reserve(sms.size());
  for (const SmLimits& sm : sms) checked.push_back(fmt::format("sm_{}", sm.compute_capability));
  report.notes.push_back(fmt::format(
      "limits: built for {}; checked for {}", fmt::join(architectures(records), ", "),
      checked.empty() ? "no SM, since the table has none that runs these" : fmt::to_string(fmt::join(checked, ", "))));
}

std::optional<std::string> why_not_live(const tf_kernels& table, const std::vector<KernelRecord>& records,
                                        const std::optional<SmLimits>& card) {
  if (!card) return "no GPU is in use";
  if (!TF_HAS(&table, tf_kernels, usage_at) || table.usage_at == nullptr) return "the plugin has no usage_at";
  return missing_image(records, card->compute_capability);
}

}  // namespace

size_t LimitsReport::problem_count() const {
  auto count = static_cast<size_t>(std::ranges::count(controls, false, &LimitsControl::red));
  for (const LimitsLine& line : kernels) count += line.problems.size();
  return count;
}

LimitsReport run_limits_gate(const tf_kernels* table, const std::optional<SmLimits>& card) {
  LimitsReport report;
  report.controls = {run_control("a launch wider than its launch bound", Limit::kLaunchBound, 32, 128, 160),
                     run_control("more registers than a block has", Limit::kBlockRegisters, 65, 0, 1024)};
  const std::vector<KernelRecord> records = read_records(table);
  if (records.empty()) {
    report.notes.emplace_back("limits: the plugin records no GPU kernels");
    return report;
  }

  const std::vector<SmLimits> sms = served_sms(records, card);
  note_table_level(report, records, sms);
  const std::optional<std::string> not_live = why_not_live(*table, records, card);
  const uint32_t live_sm = card && !not_live ? card->compute_capability : 0;
  report.notes.push_back(not_live ? "limits: not held to the driver: " + *not_live
                                  : fmt::format("limits: every function was loaded on sm_{}", live_sm));

  for (const Builds& builds : by_kernel(records)) {
    std::vector<std::string> problems = table_problems(builds, sms);
    if (const KernelRecord* record = record_for_card(builds, live_sm)) {
      for (const std::string& text : differences_when_loaded(*table, *record))
        problems.push_back("on the card: " + text);
    }
    report.kernels.push_back(make_line(builds.front().name, std::move(problems), figures(builds)));
  }
  if (const SmLimits* row = card ? table_row(card->compute_capability) : nullptr) {
    report.kernels.push_back(make_line(fmt::format("the limits of sm_{}", row->compute_capability),
                                       differences(*row, *card), "the table agrees with the driver"));
  }
  return report;
}

LimitsReport run_limits_gate(const Plugin& plugin, const Target& target) {
  const bool has_card = target.is_cuda() && target.can_open();
  return run_limits_gate(kernels_table(plugin), has_card ? std::optional(driver_limits()) : std::nullopt);
}

}  // namespace tf::core
