#pragma once

#include <string>
#include <unordered_map>

#include "abi/plan.h"
#include "core/checkpoint/checkpoint.h"
#include "core/model/plan.h"

namespace tf::core {

// The host's end of a tf_plan_report.
class ReportCollector {
 public:
  ReportCollector();
  ReportCollector(const ReportCollector&) = delete;
  ReportCollector& operator=(const ReportCollector&) = delete;

  const tf_plan_report& abi() const { return abi_; }
  PlanReport result(const Checkpoint& checkpoint) const;

 private:
  static void tensor(const tf_plan_report* self, const tf_tensor* tensor, const char* format);
  static void kernel(const tf_plan_report* self, const char* role, const char* kernel);
  static void property(const tf_plan_report* self, const char* key, const char* value);

  std::unordered_map<std::string, std::string> format_by_tensor_;  // empty for one that is known but not read
  PlanReport report_;
  tf_plan_report abi_;
};

}  // namespace tf::core
