#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <string>
#include <vector>

#include "core/util/bytes.h"
#include "host/verify/sections.h"

namespace tf::host::verification {

using core::format_bytes;

void describe_machine(Report& report, const core::Target& target, const core::Plugin& plugin) {
  report.note("version", fmt::format("{}, plugin ABI {}, compiler {}", TF_VERSION, TF_ABI_VERSION, __VERSION__));
  if (utsname system{}; uname(&system) == 0) {
    report.note("system", fmt::format("{} {} {}", system.sysname, system.release, system.machine));
  }
  const std::string memory = target.card_bytes == 0 ? "" : ", " + format_bytes(target.card_bytes);
  report.note("target", fmt::format("{}, {}{} ({})", target.name, target.description, memory, target.reason));
  report.note("plugin", fmt::format("{}, build {}", plugin.info().name, plugin.info().build_id));
}

void describe_weights(Report& report, const core::PlanReport& plan) {
  std::vector<std::string> formats;
  formats.reserve(plan.formats.size());
  for (const core::FormatUse& use : plan.formats) formats.push_back(use.format + " " + format_bytes(use.bytes));
  report.note("formats", fmt::format("{}", fmt::join(formats, ", ")));
  if (const std::vector<std::string>& unknown = plan.unclaimed_tensors; !unknown.empty()) {
    report.note("unknown tensors", fmt::format("{}, among them {}", unknown.size(), unknown.front()));
  }
  for (const core::KernelChoice& choice : plan.kernels) report.note("kernel", choice.role + ": " + choice.kernel);
}

void describe_setup(Report& report, const core::ModelPlan& plan) {
  describe_machine(report, plan.target, *plan.plugin);
  report.note("model", fmt::format("{} ({}), {} tensors, {}", plan.name, plan.family, plan.tensor_count,
                                   format_bytes(plan.tensor_bytes)));
  describe_weights(report, plan.report);
}

void describe_loaded(Report& report, const core::ModelPlan& plan) {
  report.note("memory", fmt::format("{} of {}, for {} lanes and a context of {}", format_bytes(plan.fit.used_bytes()),
                                    format_bytes(plan.fit.budget_bytes), plan.fit.lanes, plan.fit.context));
  report.note("drafter", plan.drafter ? fmt::format("{} ({})", plan.drafter->kind, plan.drafter->name) : "none");
}

}  // namespace tf::host::verification
