#include <fmt/format.h>

#include <algorithm>

#include "core/kernels/records_json.h"
#include "core/util/bytes.h"
#include "host/api/json_text.h"
#include "host/api/status.h"
#include "host/cli/commands.h"

namespace tf::host {
namespace {

namespace json = boost::json;
using core::format_bytes;

json::object plan_as_json(const core::ModelPlan& plan) {
  json::array formats;
  for (const core::FormatUse& use : plan.report.formats) {
    formats.emplace_back(json::object{{"format", use.format}, {"tensors", use.tensors}, {"bytes", use.bytes}});
  }
  json::array kernels;
  for (const core::KernelChoice& choice : plan.report.kernels) {
    kernels.emplace_back(json::object{{"role", choice.role}, {"kernel", choice.kernel}});
  }
  json::object properties;
  for (const auto& [key, value] : plan.report.properties) properties[key] = value;
  const auto& unclaimed = plan.report.unclaimed_tensors;
  const core::MemoryFit& fit = plan.fit;
  return {{"name", plan.name},
          {"path", plan.path.string()},
          {"family", plan.family},
          {"plugin", plan.plugin->info().name},
          {"target", plan.target.name},
          {"drafter", describe_drafter(plan)},
          {"files", plan.file_count},
          {"tensors", plan.tensor_count},
          {"tensor_bytes", plan.tensor_bytes},
          {"unclaimed_tensors", json::array(unclaimed.begin(), unclaimed.end())},
          {"properties", std::move(properties)},
          {"formats", std::move(formats)},
          {"kernels", std::move(kernels)},
          {"context", fit.context},
          {"lanes", fit.lanes},
          {"pool_tokens", fit.pool_tokens},
          {"memory",
           {{"weight_bytes", fit.weight_bytes},
            {"workspace_bytes", fit.workspace_bytes},
            {"state_bytes", fit.state_bytes},
            {"pool_bytes", fit.pool_bytes},
            {"used_bytes", fit.used_bytes()},
            {"spare_bytes", fit.spare_bytes},
            {"budget_bytes", fit.budget_bytes}}}};
}

json::object plugins_as_json(const core::PluginRegistry& registry) {
  json::object list = describe_plugins(registry);
  for (size_t i = 0; i < registry.plugins().size(); ++i) {
    list.at("data").at(i).as_object()["kernels"] = core::records_as_json(core::read_records(*registry.plugins()[i]));
  }
  return list;
}

void print_memory(const core::MemoryFit& fit) {
  fmt::print("\nMemory for {} lanes and a context of {} tokens\n", fit.lanes, fit.context);
  const auto row = [](const char* label, uint64_t bytes, const std::string& note = {}) {
    fmt::print("  {:<12}{:>11}{}\n", label, format_bytes(bytes), note);
  };
  row("weights", fit.weight_bytes);
  row("workspace", fit.workspace_bytes);
  row("lane state", fit.state_bytes);
  row("KV pool", fit.pool_bytes, fmt::format("  {} tokens", fit.pool_tokens));
  row("total", fit.used_bytes(), "  of " + format_bytes(fit.budget_bytes));
  if (!fit.reduction.empty()) fmt::print("  {}\n", fit.reduction);
}

}  // namespace

void print_plugins(const core::PluginRegistry& registry, const Options& options) {
  if (options.json) return fmt::print("{}\n", to_json_text(plugins_as_json(registry)));
  if (registry.plugins().empty()) fmt::print("No plugins found; name their folder with --plugin.\n");
  for (const auto& plugin : registry.plugins()) {
    const core::PluginInfo& info = plugin->info();
    fmt::print("{}: {}\n  file          {}\n  build         {}\n  capabilities  {}\n", info.name, info.description,
               info.path.string(), info.build_id, fmt::join(info.capabilities, ", "));
  }
}

void print_plan(const core::PluginRegistry& registry, const Options& options) {
  const core::ModelPlan plan = core::plan_model(registry, options.models.front());
  if (options.json) return fmt::print("{}\n", to_json_text(plan_as_json(plan)));

  fmt::print("Model   {} ({} tensors, {})\n", plan.name, plan.tensor_count, format_bytes(plan.tensor_bytes));
  fmt::print("Family  {} (plugin {})\n", plan.family, plan.plugin->info().name);
  fmt::print("Target  {}: {}\n", plan.target.name, plan.target.description);
  if (plan.drafter)
    fmt::print("Drafter {} ({}), up to {} tokens\n", plan.drafter->kind, plan.drafter->name, plan.drafter->max_depth);
  fmt::print("\nFormats\n");
  for (const core::FormatUse& use : plan.report.formats) {
    fmt::print("  {:<12}{:>11}  {} tensors\n", use.format, format_bytes(use.bytes), use.tensors);
  }
  fmt::print("\nKernels\n");
  size_t width = 0;
  for (const core::KernelChoice& choice : plan.report.kernels) width = std::max(width, choice.role.size());
  for (const core::KernelChoice& choice : plan.report.kernels) {
    fmt::print("  {:<{}}  {}\n", choice.role, width, choice.kernel);
  }
  print_memory(plan.fit);
}

}  // namespace tf::host
