#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/checkpoint/checkpoint.h"
#include "core/plugins/kernels/records_json.h"
#include "core/util/bytes.h"
#include "host/api/json_text.h"
#include "host/api/status.h"
#include "host/cli/any_plan.h"
#include "host/cli/commands.h"
#include "host/cli/hub.h"

namespace tf::host {
namespace {

namespace json = boost::json;
using core::format_bytes;

json::object report_as_json(const core::PlanReport& report) {
  json::array formats;
  for (const core::FormatUse& use : report.formats) {
    formats.emplace_back(json::object{{"format", use.format}, {"tensors", use.tensors}, {"bytes", use.bytes}});
  }
  json::array kernels;
  for (const core::KernelChoice& choice : report.kernels) {
    kernels.emplace_back(json::object{{"role", choice.role}, {"kernel", choice.kernel}});
  }
  json::object properties;
  for (const auto& [key, value] : report.properties) properties[key] = value;
  return {{"properties", std::move(properties)}, {"formats", std::move(formats)}, {"kernels", std::move(kernels)}};
}

json::object joined(json::object first, const json::object& second) {
  first.insert(second.begin(), second.end());
  return first;
}

// For a tower or a VAE, as is print_fixed_plan.
template <typename Plan>
json::object fixed_plan_as_json(const Plan& plan) {
  return joined({{"plugin", plan.plugin->info().name},
                 {"target", plan.target.name},
                 {"memory",
                  {{"weight_bytes", plan.needs.weight_bytes},
                   {"workspace_bytes", plan.needs.workspace_bytes},
                   {"used_bytes", plan.device_bytes()}}}},
                report_as_json(plan.report));
}

json::object plan_as_json(const core::ModelPlan& plan, bool is_here) {
  const auto& unclaimed = plan.report.unclaimed_tensors;
  const core::MemoryFit& fit = plan.fit;
  return joined({{"name", plan.name},
                 {"kind", "language"},
                 {"path", is_here ? json::value(plan.checkpoint->path().string()) : json::value()},
                 {"family", plan.family},
                 {"plugin", plan.plugin->info().name},
                 {"target", plan.target.name},
                 {"drafter", describe_drafter(summarize(plan.drafter))},
                 {"tower", plan.tower ? json::value(fixed_plan_as_json(*plan.tower)) : json::value()},
                 {"files", plan.file_count},
                 {"tensors", plan.tensor_count},
                 {"tensor_bytes", plan.tensor_bytes},
                 {"unclaimed_tensors", json::array(unclaimed.begin(), unclaimed.end())},
                 {"context", fit.context},
                 {"lanes", fit.lanes},
                 {"pool_tokens", fit.pool_tokens},
                 {"pass_rows", fit.pass_rows},
                 {"memory",
                  {{"weight_bytes", fit.weight_bytes},
                   {"workspace_bytes", fit.workspace_bytes},
                   {"state_bytes", fit.state_bytes},
                   {"pool_bytes", fit.pool_bytes},
                   {"tower_bytes", plan.tower_bytes()},
                   {"used_bytes", fit.used_bytes() + plan.tower_bytes()},
                   {"spare_bytes", fit.spare_bytes},
                   {"budget_bytes", fit.budget_bytes + plan.tower_bytes()}}}},
                report_as_json(plan.report));
}

json::object plugins_as_json(const core::PluginRegistry& registry) {
  json::object list = describe_plugins(registry.infos());
  for (size_t i = 0; i < registry.plugins().size(); ++i) {
    list.at("data").at(i).as_object()["kernels"] = core::records_as_json(core::read_records(*registry.plugins()[i]));
  }
  return list;
}

void print_report(const core::PlanReport& report, const char* owner) {
  fmt::print("\nFormats{}\n", owner);
  for (const core::FormatUse& use : report.formats) {
    fmt::print("  {:<12}{:>11}  {} tensors\n", use.format, format_bytes(use.bytes), use.tensors);
  }
  fmt::print("\nKernels{}\n", owner);
  size_t width = 0;
  for (const core::KernelChoice& choice : report.kernels) width = std::max(width, choice.role.size());
  for (const core::KernelChoice& choice : report.kernels)
    fmt::print("  {:<{}}  {}\n", choice.role, width, choice.kernel);
}

void print_bytes(const char* label, uint64_t bytes, const std::string& note = {}) {
  fmt::print("  {:<12}{:>11}{}\n", label, format_bytes(bytes), note);
}

void print_memory(const core::MemoryFit& fit, uint64_t tower_bytes) {
  fmt::print("\nMemory for {} lanes and a context of {} tokens\n", fit.lanes, fit.context);
  print_bytes("weights", fit.weight_bytes);
  print_bytes("workspace", fit.workspace_bytes, fmt::format("  passes of {} rows", fit.pass_rows));
  print_bytes("lane state", fit.state_bytes);
  print_bytes("KV pool", fit.pool_bytes, fmt::format("  {} tokens", fit.pool_tokens));
  if (tower_bytes != 0) print_bytes("tower", tower_bytes);
  print_bytes("total", fit.used_bytes() + tower_bytes, "  of " + format_bytes(fit.budget_bytes + tower_bytes));
  if (!fit.reduction.empty()) fmt::print("  {}\n", fit.reduction);
}

void print_language_plan(const core::ModelPlan& plan, bool as_json, bool is_here) {
  if (as_json) return fmt::print("{}\n", to_json_text(plan_as_json(plan, is_here)));
  fmt::print("Model   {} ({} tensors, {})\n", plan.name, plan.tensor_count, format_bytes(plan.tensor_bytes));
  fmt::print("Family  {} (plugin {})\n", plan.family, plan.plugin->info().name);
  fmt::print("Target  {}: {}\n", plan.target.name, plan.target.description);
  if (plan.drafter)
    fmt::print("Drafter {} ({}), up to {} tokens\n", plan.drafter->kind, plan.drafter->name, plan.drafter->max_depth);
  if (plan.tower) {
    fmt::print("Sight   images{} (plugin {}, on {})\n", plan.tower->has(TF_VISION_VIDEO) ? " and video" : "",
               plan.tower->plugin->info().name, plan.tower->target.name);
  }
  print_report(plan.report, "");
  if (plan.tower) print_report(plan.tower->report, " of the tower");
  print_memory(plan.fit, plan.tower_bytes());
}

template <typename Plan>
void print_fixed_plan(const Plan& plan) {
  fmt::print("Target  {}: {}\n", plan.target.name, plan.target.description);
  print_report(plan.report, "");
  fmt::print("\nMemory\n");
  print_bytes("weights", plan.needs.weight_bytes);
  print_bytes("workspace", plan.needs.workspace_bytes);
  print_bytes("total", plan.device_bytes());
}

void print_embedder_plan(const core::TowerPlan& plan, bool as_json) {
  const std::string& name = plan.checkpoint->name();
  if (as_json) {
    const json::object head{{"name", name}, {"kind", "image_embedder"}, {"dimensions", plan.needs.summary_width}};
    return fmt::print("{}\n", to_json_text(joined(head, fixed_plan_as_json(plan))));
  }
  fmt::print("Model   {} (image embeddings of {} values, plugin {})\n", name, plan.needs.summary_width,
             plan.plugin->info().name);
  print_fixed_plan(plan);
}

void print_latent_plan(const core::LatentPlan& plan, bool as_json) {
  if (as_json) {
    const json::object head{{"name", plan.name},
                            {"kind", "vae"},
                            {"family", plan.family},
                            {"precision", plan.precision()},
                            {"row_width", plan.needs.row_width},
                            {"patch_pixels", plan.needs.patch_pixels},
                            {"max_pixels", plan.config.max_pixels}};
    return fmt::print("{}\n", to_json_text(joined(head, fixed_plan_as_json(plan))));
  }
  fmt::print("Model   {} ({}, plugin {})\n", plan.name, plan.family, plan.plugin->info().name);
  fmt::print("Rows    {0} values for each {1}x{1} pixels, in precision {2}; pictures of up to {3} pixels\n",
             plan.needs.row_width, plan.needs.patch_pixels, plan.precision(), plan.config.max_pixels);
  print_fixed_plan(plan);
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
  with_previews(registry, options.models.front(), [&](const core::ModelOptions& model, bool is_here) {
    const AnyPlan plan = plan_any(registry, model);
    if (const auto* vae = std::get_if<core::LatentPlan>(&plan)) return print_latent_plan(*vae, options.json);
    if (const auto* tower = std::get_if<core::TowerPlan>(&plan)) return print_embedder_plan(*tower, options.json);
    print_language_plan(std::get<core::ModelPlan>(plan), options.json, is_here);
  });
}

}  // namespace tf::host
