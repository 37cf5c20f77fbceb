#include "core/models/plan/report_collector.h"

#include <algorithm>
#include <map>

#include "core/models/plan/layers.h"

namespace tf::core {
namespace {

ReportCollector& owner(const tf_plan_report* self) { return *static_cast<ReportCollector*>(self->host); }

}  // namespace

ReportCollector::ReportCollector(const Checkpoint& checkpoint)
    : checkpoint_(checkpoint),
      lent_{checkpoint.abi(), this},
      abi_{TF_PLAN_REPORT_SIZE, this, tensor, kernel, property} {
  lent_.table.find_tensor = find_tensor;
}

PlanReport ReportCollector::result(const Checkpoint* drafter) const {
  PlanReport report = report_;
  if (format_by_tensor_.empty()) return report;
  std::map<std::string, FormatUse> formats;
  const auto count = [&](const tf_tensor& stored) {
    const auto claim = format_by_tensor_.find({stored.data, stored.name});
    if (claim == format_by_tensor_.end()) {
      report.unclaimed_tensors.emplace_back(stored.name);
    } else if (!claim->second.empty()) {
      FormatUse& use = formats[claim->second];
      ++use.tensors;
      use.bytes += stored.bytes;
    }
  };
  std::ranges::for_each(checkpoint_.tensors(), count);
  if (drafter != nullptr) std::ranges::for_each(drafter->tensors(), count);
  for (const auto& [format, use] : formats) report.formats.push_back({format, use.tensors, use.bytes});
  std::stable_sort(report.formats.begin(), report.formats.end(),
                   [](const FormatUse& a, const FormatUse& b) { return a.bytes > b.bytes; });
  if (!report.unclaimed_tensors.empty()) report.uncomputed_tensors = find_uncomputed();
  return report;
}

// A plugin need not name all that it reads, so a tensor that it has looked up counts as known.
std::vector<std::string> ReportCollector::find_uncomputed() const {
  std::vector<const tf_tensor*> computed;
  std::vector<const tf_tensor*> unknown;
  for (const tf_tensor& stored : checkpoint_.tensors()) {
    const auto claim = format_by_tensor_.find({stored.data, stored.name});
    if (claim == format_by_tensor_.end()) {
      if (!looked_up_.contains(&stored)) unknown.push_back(&stored);
    } else if (!claim->second.empty()) {
      computed.push_back(&stored);
    }
  }
  return among_layers(unknown, computed, std::string_view(checkpoint_.abi().format) == "gguf");
}

const tf_tensor* ReportCollector::find_tensor(const tf_checkpoint* self, const char* name) {
  ReportCollector& collector = *reinterpret_cast<const Lent*>(self)->owner;
  const std::lock_guard lock(collector.mutex_);
  return *collector.looked_up_.insert(collector.checkpoint_.find(name)).first;
}

void ReportCollector::tensor(const tf_plan_report* self, const tf_tensor* tensor, const char* format) {
  if (tensor == nullptr) return;
  std::string& claimed = owner(self).format_by_tensor_[{tensor->data, tensor->name}];
  if (format != nullptr) claimed = format;
}

void ReportCollector::kernel(const tf_plan_report* self, const char* role, const char* kernel) {
  if (role == nullptr || kernel == nullptr) return;
  std::vector<KernelChoice>& kernels = owner(self).report_.kernels;
  const auto repeats = [&](const KernelChoice& choice) { return choice.role == role && choice.kernel == kernel; };
  if (std::none_of(kernels.begin(), kernels.end(), repeats)) kernels.push_back({role, kernel});
}

void ReportCollector::property(const tf_plan_report* self, const char* key, const char* value) {
  if (key != nullptr && value != nullptr) owner(self).report_.properties[key] = value;
}

}  // namespace tf::core
