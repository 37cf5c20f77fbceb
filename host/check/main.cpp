// Exits with 0 if the plugin keeps the contract, 1 if it does not, and 2 if it could not be checked.
#include <fmt/core.h>

#include <chrono>
#include <exception>
#include <filesystem>

#include "core/device/lease.h"
#include "core/plugins/kernels/gate.h"
#include "core/plugins/kernels/records.h"
#include "core/util/abi_error.h"
#include "core/util/error.h"
#include "core/util/log.h"
#include "host/check/conformance.h"
#include "host/check/options.h"
#include "host/check/report.h"

namespace tf::check {
namespace {

// In seconds. Loading touches no device, but a model's weights and a case's reference may take minutes.
constexpr double kLoadPatience = 30;
constexpr double kRunPatience = 600;

void take_result(void* channel, const tf_contract_result* result) {
  const auto text = [](const char* value) { return value != nullptr ? value : ""; };
  Line line{TF_VERDICT_FAIL, kConformanceGate, TF_KERNELS, "the plugin gave a result that is too short"};
  if (result != nullptr && TF_HAS(result, tf_contract_result, seconds)) {
    line = {result->verdict, text(result->gate), text(result->name), text(result->evidence), result->seconds};
  }
  static_cast<const Channel*>(channel)->add(std::move(line));
}

void run_contract(const core::Plugin& plugin, const core::Target& target, const Options& options,
                  const Channel& channel) {
  const auto* table = static_cast<const tf_kernels*>(plugin.capability(TF_KERNELS));
  if (table == nullptr || !TF_HAS(table, tf_kernels, run_contract) || table->run_contract == nullptr) {
    channel.add({TF_VERDICT_UNCOVERED, "coverage", plugin.info().name, "not under contract: the plugin has no cases"});
    return;
  }
  if (target.is_cuda()) {
    if (const auto missing = core::missing_image(plugin, target.compute_capability)) throw core::InputError(*missing);
  }
  const core::DeviceLease lease(core::Device::open(target, std::nullopt), target, "tf-check");
  const tf_contract_options wishes{TF_CONTRACT_OPTIONS_SIZE, options.small ? 1U : 0U, options.filter.c_str(),
                                   options.seed};
  core::AbiError error;
  if (table->run_contract(&lease.abi(), &wishes, take_result, const_cast<Channel*>(&channel), error.get()) != TF_OK) {
    throw core::InputError("the contract could not run: " + error.text());
  }
}

void run_limits(const core::Plugin& plugin, const core::Target& target, const Channel& channel) {
  const core::LimitsReport limits = core::run_limits_gate(plugin, target);
  for (const core::LimitsLine& line : limits.kernels) {
    channel.add({line.problems.empty() ? TF_VERDICT_PASS : TF_VERDICT_FAIL, kLimitsGate, line.name, line.evidence});
  }
  for (const core::LimitsControl& control : limits.controls) {
    channel.add({control.red ? TF_VERDICT_RED : TF_VERDICT_MISSED, kLimitsGate, control.name, control.evidence});
  }
  for (const std::string& note : limits.notes) channel.send(Message::Kind::kNote, note);
  channel.send(Message::Kind::kLimitProblems, std::to_string(limits.problem_count()));
}

void check_kernels(const Options& options, const Channel& channel) {
  channel.begin("kernel contract");
  const core::Plugin plugin(options.plugin);
  const core::Target target = core::choose_target(options.target, 0);
  if (!target.can_open()) throw core::InputError("the cuda target cannot run here: " + target.reason);
  channel.send(Message::Kind::kTarget, fmt::format("{}: {}", target.name, target.description));
  run_limits(plugin, target, channel);
  run_contract(plugin, target, options, channel);
  channel.send(Message::Kind::kNote,
               fmt::format("only the {} target's kernels were run: {}", target.name, target.reason));
}

bool check(const Options& options) {
  const auto started = std::chrono::steady_clock::now();
  if (!std::filesystem::is_regular_file(options.plugin)) throw core::InputError("there is no file " + options.plugin);

  Report report(options.json);
  const auto run = [&](double patience, const Work& work) {
    if (options.in_process) return run_in_process(work, report);
    run_in_child(work, options.timeout.value_or(patience), report);
  };
  run(kLoadPatience, [&](const Channel& channel) { check_library(options.plugin, channel); });
  if (report.abi_faults() > 0) {
    report.take({Message::Kind::kNote, {.evidence = "no model or kernel was run, because of the faults above"}});
  } else {
    if (!options.model.empty()) run(kRunPatience, [&](const Channel& channel) { check_with_model(options, channel); });
    run(kRunPatience, [&](const Channel& channel) { check_kernels(options, channel); });
  }
  if (!options.filter.empty() && !report.ran_any() && report.abi_faults() == 0) {
    const std::string target = report.target().substr(0, report.target().find(':'));
    throw core::InputError(fmt::format("no {} kernel's name holds '{}'", target, options.filter));
  }

  std::string context = std::filesystem::path(options.plugin).stem();
  if (!report.target().empty()) context += ", " + report.target();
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
