#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "abi/plan.h"
#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/plugin_plan.h"

namespace tf::core {

// The host's end of a tf_plan_report.
class ReportCollector {
 public:
  explicit ReportCollector(const Checkpoint& checkpoint);
  ReportCollector(const ReportCollector&) = delete;
  ReportCollector& operator=(const ReportCollector&) = delete;

  const tf_plan_report& abi() const { return abi_; }
  // To be lent in place of the checkpoint's own table. It notes which tensors the plugin looks up.
  const tf_checkpoint& checkpoint() const { return lent_.table; }
  PlanReport result(const Checkpoint* drafter = nullptr) const;

 private:
  struct Lent {
    tf_checkpoint table;
    ReportCollector* owner;
  };

  static const tf_tensor* find_tensor(const tf_checkpoint* self, const char* name);
  static void tensor(const tf_plan_report* self, const tf_tensor* tensor, const char* format);
  static void kernel(const tf_plan_report* self, const char* role, const char* kernel);
  static void property(const tf_plan_report* self, const char* key, const char* value);

  std::vector<std::string> find_uncomputed() const;

  const Checkpoint& checkpoint_;
  Lent lent_;
  std::mutex mutex_;
  std::set<const tf_tensor*> looked_up_;
  // By data and name, since a drafter's tensor may be named as the model's. Empty for one that is known but not read.
  std::map<std::pair<const void*, std::string>, std::string> format_by_tensor_;
  PlanReport report_;
  tf_plan_report abi_;
};

}  // namespace tf::core
