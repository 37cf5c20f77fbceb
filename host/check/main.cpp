// Exits with 0 if the plugin keeps the contract, 1 if it does not, and 2 if it could not be checked.
#include <fmt/core.h>

#include <chrono>
#include <exception>

#include "core/device/lease.h"
#include "core/error.h"
#include "core/kernels/gate.h"
#include "core/kernels/records.h"
#include "core/log.h"
#include "core/util/abi_error.h"
#include "host/check/conformance.h"
#include "host/check/options.h"
#include "host/check/report.h"

namespace tf::check {
namespace {

void take_result(void* report, const tf_contract_result* result) {
  const auto text = [](const char* value) { return value != nullptr ? value : ""; };
  Line line{TF_VERDICT_FAIL, kConformanceGate, TF_KERNELS, "the plugin gave a result that is too short"};
  if (result != nullptr && result->size >= TF_CONTRACT_RESULT_SIZE) {
    line = {result->verdict, text(result->gate), text(result->name), text(result->evidence), result->seconds};
  }
  static_cast<Report*>(report)->add(std::move(line));
}

void run_contract(const core::Plugin& plugin, const core::Target& target, const Options& options, Report& report) {
  const auto* table = static_cast<const tf_kernels*>(plugin.capability(TF_KERNELS));
  if (table == nullptr || !TF_HAS(table, tf_kernels, run_contract) || table->run_contract == nullptr) {
    report.add({TF_VERDICT_UNCOVERED, "coverage", plugin.info().name, "not under contract: the plugin has no cases"});
    return;
  }
  if (target.is_cuda()) {
    if (const auto missing = core::missing_image(plugin, target.compute_capability)) throw core::InputError(*missing);
  }
  const core::DeviceLease lease(core::Device::open(target, std::nullopt), target, "tf-check");
  const tf_contract_options wishes{TF_CONTRACT_OPTIONS_SIZE, options.small ? 1U : 0U, options.filter.c_str(),
                                   options.seed};
  core::AbiError error;
  if (table->run_contract(&lease.abi(), &wishes, take_result, &report, error.get()) != TF_OK) {
    throw core::InputError("the contract could not run: " + error.text());
  }
  if (!options.filter.empty() && !report.ran_any()) {
    throw core::InputError(fmt::format("no {} kernel's name holds '{}'", target.name, options.filter));
  }
}

void run_limits(const core::Plugin& plugin, const core::Target& target, Report& report) {
  const core::LimitsReport limits = core::run_limits_gate(plugin, target);
  for (const core::LimitsLine& line : limits.kernels) {
    report.add({line.problems.empty() ? TF_VERDICT_PASS : TF_VERDICT_FAIL, kLimitsGate, line.name, line.evidence});
  }
  for (const core::LimitsControl& control : limits.controls) {
    report.add({control.red ? TF_VERDICT_RED : TF_VERDICT_MISSED, kLimitsGate, control.name, control.evidence});
  }
  for (const std::string& note : limits.notes) report.note(note);
  report.add_limit_problems(limits.problem_count());
}

bool check(const Options& options) {
  const auto started = std::chrono::steady_clock::now();
  const core::Plugin plugin(options.plugin);
  const core::Target target = core::choose_target(options.target, 0);
  if (!target.can_open()) throw core::InputError("the cuda target cannot run here: " + target.reason);

  Report report(options.json);
  check_conformance(plugin, report);
  run_limits(plugin, target, report);
  run_contract(plugin, target, options, report);
  report.note(fmt::format("only the {} target's kernels were run: {}", target.name, target.reason));

  std::string context = fmt::format("{}, {}: {}", plugin.info().name, target.name, target.description);
  if (options.small) context += ", small shapes";
  if (!options.filter.empty()) context += ", filtered";
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - started;
  return report.finish(fmt::format("{}, {:.1f} s", context, spent.count()));
}

}  // namespace
}  // namespace tf::check

int main(int argc, char** argv) {
  try {
    const auto parsed = tf::check::parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    return tf::check::check(std::get<tf::check::Options>(parsed)) ? 0 : 1;
  } catch (const std::exception& error) {
    tf::core::log_line(tf::core::LogLevel::kError, error.what());
    return 2;
  }
}
