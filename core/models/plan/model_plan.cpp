#include "core/models/plan/model_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/drafter_plan.h"
#include "core/models/plan/tower_plan.h"
#include "core/models/weights_changed.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

void keep_pool(ModelPlan& plan, uint64_t old_pool_tokens) {
  const uint64_t page_tokens = plan.needs.page_tokens;
  if (page_tokens == 0) return;
  MemoryFit& fit = plan.fit;
  fit.pool_tokens = std::min(fit.pool_tokens, (old_pool_tokens + page_tokens - 1) / page_tokens * page_tokens);
  fit.pool_bytes = fit.pool_tokens * plan.needs.token_bytes;
}

}  // namespace

void ask_plugin(ModelPlan& plan) {
  plan.needs = {};
  plan.needs.size = TF_GENERATE_PLAN_SIZE;
  fill_report(plan, [&](auto checkpoint, auto target, auto report, auto error) {
    using T = tf_generate;
    const T& table = plan.table(TF_GENERATE, &T::plan, &T::create, &T::destroy, &T::open_lane, &T::close_lane,
                                &T::prompt, &T::submit, &T::collect, &T::keep);
    return table.plan(checkpoint, target, report, &plan.needs, error);
  });
  vet_needs(plan.needs, *plan.plugin);
}

void vet_needs(tf_generate_plan& needs, const Plugin& plugin) {
  const std::pair<const char*, uint32_t> limits[] = {{"vocab_size", needs.vocab_size},
                                                     {"max_context", needs.max_context},
                                                     {"max_lanes", needs.max_lanes},
                                                     {"max_round_rows", needs.max_round_rows},
                                                     {"max_window_rows", needs.max_window_rows},
                                                     {"max_piece_rows", needs.max_piece_rows}};
  for (const auto& [name, value] : limits) {
    if (value == 0) throw InputError(fmt::format("plugin {} plans a {} of 0", plugin.info().name, name));
  }
  if (!has_functions(static_cast<const tf_generate*>(plugin.capability(TF_GENERATE)), &tf_generate::submit_pass)) {
    needs.features &= ~uint32_t{TF_GENERATE_PASSES};
  }
}

std::vector<std::shared_ptr<const Checkpoint>> ModelPlan::checkpoints() const {
  if (drafter && drafter->checkpoint) return {checkpoint, drafter->checkpoint};
  return {checkpoint};
}

std::string ModelPlan::weights_id() const {
  if (!drafter) return checkpoint->id();
  return checkpoint->id() + "+" + (drafter->checkpoint ? drafter->checkpoint->id() : "own");
}

ModelPlan plan_model(const PluginRegistry& registry, const ModelOptions& options) {
  ModelPlan plan{start_plan(registry, options, TF_GENERATE)};
  plan.file_count = plan.checkpoint->file_count();
  plan.tensor_count = plan.checkpoint->tensors().size();
  for (const tf_tensor& tensor : plan.checkpoint->tensors()) plan.tensor_bytes += tensor.bytes;

  or_refuse(plan, [&] { ask_or_fall_to_cpu(plan, options); });

  const uint64_t budget_bytes = memory_budget(plan, options);
  plan.fit = fit_memory(plan.needs, options.capacity, plan.target, budget_bytes);
  add_tower(plan, registry, options, budget_bytes);
  add_drafter(plan, options, budget_bytes - plan.tower_bytes());
  warn_of_unclaimed(plan);
  return plan;
}

ModelPlan plan_successor(const ModelPlan& old, std::shared_ptr<const Plugin> plugin) {
  for (const auto& checkpoint : old.checkpoints()) require_unchanged(*checkpoint);
  ModelPlan plan = old;
  plan.plugin = std::move(plugin);
  plan.drafter.reset();
  ask_plugin(plan);
  if (plan.needs.vocab_size != old.needs.vocab_size) {
    throw InputError(fmt::format("it has a vocabulary of {} tokens, and the old build one of {}", plan.needs.vocab_size,
                                 old.needs.vocab_size));
  }
  if (const uint32_t lanes = std::min(plan.needs.max_lanes, plan.needs.max_round_rows); lanes < old.fit.lanes) {
    throw InputError(
        fmt::format("it runs at most {0} lanes, and the model has {1}; start the server with --parallel {0}", lanes,
                    old.fit.lanes));
  }
  if (plan.tower) check_tower(*plan.tower, plan);
  const CapacityOptions capacity{old.fit.context, old.fit.lanes};
  plan.fit = fit_memory(plan.needs, capacity, plan.target, old.fit.budget_bytes);
  // One that was left out, for want of memory perhaps, stays out.
  if (old.drafter) keep_drafter(plan, *old.drafter, capacity, old.fit.budget_bytes);
  keep_pool(plan, old.fit.pool_tokens);
  return plan;
}

}  // namespace tf::core
