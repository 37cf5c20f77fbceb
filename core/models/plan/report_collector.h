#pragma once

#include <map>
#include <string>
#include <utility>

#include "abi/plan.h"
#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/plugin_plan.h"

namespace tf::core {

// The host's end of a tf_plan_report.
class ReportCollector {
 public:
  ReportCollector();
  ReportCollector(const ReportCollector&) = delete;
  ReportCollector& operator=(const ReportCollector&) = delete;

  const tf_plan_report& abi() const { return abi_; }
  PlanReport result(const Checkpoint& checkpoint, const Checkpoint* drafter = nullptr) const;

 private:
  static void tensor(const tf_plan_report* self, const tf_tensor* tensor, const char* format);
  static void kernel(const tf_plan_report* self, const char* role, const char* kernel);
  static void property(const tf_plan_report* self, const char* key, const char* value);

  // By data and name, since a drafter's tensor may be named as the model's. Empty for one that is known but not read.
  std::map<std::pair<const void*, std::string>, std::string> format_by_tensor_;
  PlanReport report_;
  tf_plan_report abi_;
};

}  // namespace tf::core
