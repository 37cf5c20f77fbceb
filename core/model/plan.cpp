#include "core/model/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/error.h"
#include "core/lanes/generator.h"
#include "core/log.h"
#include "core/model/drafter_plan.h"
#include "core/model/plan_call.h"
#include "core/model/successor_plan.h"
#include "core/model/tower_plan.h"

namespace tf::core {
namespace {

const tf_generate& generate_table(const Plugin& plugin) {
  const auto* table = static_cast<const tf_generate*>(plugin.capability(TF_GENERATE));
  if (!TF_HAS(table, tf_generate, keep) || table->plan == nullptr || table->create == nullptr ||
      table->destroy == nullptr || table->open_lane == nullptr || table->close_lane == nullptr ||
      table->prompt == nullptr || table->submit == nullptr || table->collect == nullptr || table->keep == nullptr) {
    throw InputError(fmt::format("plugin {} has an incomplete {} table", plugin.info().name, TF_GENERATE));
  }
  return *table;
}

}  // namespace

void warn_of_unclaimed(const PlanReport& report, const Plugin& plugin) {
  constexpr ptrdiff_t kShown = 3;
  const std::vector<std::string>& names = report.unclaimed_tensors;
  if (names.empty()) return;
  log_warning("ignoring {} {} that plugin {} does not know: {}{}", names.size(),
              names.size() == 1 ? "tensor" : "tensors", plugin.info().name,
              fmt::join(names.begin(), names.begin() + std::min(kShown, std::ssize(names)), ", "),
              std::ssize(names) > kShown ? ", ..." : "");
}

void ask_plugin(ModelPlan& plan) {
  plan.needs = {};
  plan.needs.size = TF_GENERATE_PLAN_SIZE;
  plan.report = call_plan(*plan.plugin, *plan.checkpoint, plan.target,
                          [&](auto checkpoint, auto target, auto report, auto error) {
                            return generate_table(*plan.plugin).plan(checkpoint, target, report, &plan.needs, error);
                          });
  check_limits(plan.needs, *plan.plugin);
  plan.family = plan.report.property(TF_PROPERTY_FAMILY);
  if (plan.family.empty()) plan.family = plan.plugin->info().name;
}

void check_limits(const tf_generate_plan& needs, const Plugin& plugin) {
  const std::pair<const char*, uint32_t> limits[] = {{"vocab_size", needs.vocab_size},
                                                     {"max_context", needs.max_context},
                                                     {"max_lanes", needs.max_lanes},
                                                     {"max_round_rows", needs.max_round_rows},
                                                     {"max_window_rows", needs.max_window_rows},
                                                     {"max_piece_rows", needs.max_piece_rows}};
  for (const auto& [name, value] : limits) {
    if (value == 0) throw InputError(fmt::format("plugin {} plans a {} of 0", plugin.info().name, name));
  }
}

std::string ModelPlan::weights_id() const {
  if (!drafter) return checkpoint->id();
  return checkpoint->id() + "+" + (drafter->checkpoint ? drafter->checkpoint->id() : "own");
}

ModelPlan plan_model(const PluginRegistry& registry, const ModelOptions& options) {
  ModelPlan plan;
  plan.target = choose_target(options.target, options.threads);
  plan.checkpoint = std::make_shared<const Checkpoint>(options.path);
  plan.name = options.name.empty() ? plan.checkpoint->name() : options.name;
  plan.path = plan.checkpoint->path();
  plan.file_count = plan.checkpoint->file_count();
  plan.tensor_count = plan.checkpoint->tensors().size();
  for (const tf_tensor& tensor : plan.checkpoint->tensors()) plan.tensor_bytes += tensor.bytes;

  plan.plugin = registry.choose(plan.checkpoint->abi(), TF_GENERATE, options.engine);
  try {
    ask_or_fall_to_cpu(*plan.plugin, plan.target, options, [&] { ask_plugin(plan); });
  } catch (const PluginError& error) {
    throw plan.refusal(error.what());
  }

  const uint64_t budget_bytes = options.memory_bytes ? *options.memory_bytes : foreseen_budget(plan.target);
  plan.fit = fit_memory(plan.needs, options.capacity, budget_bytes);
  add_tower(plan, registry, options, budget_bytes);
  add_drafter(plan, options, budget_bytes - plan.tower_bytes());
  warn_of_unclaimed(plan.report, *plan.plugin);
  return plan;
}

}  // namespace tf::core
