#include "core/model/successor_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/model/drafter_plan.h"
#include "core/model/tower_plan.h"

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

ModelPlan plan_successor(const ModelPlan& old, std::shared_ptr<const Plugin> plugin) {
  ModelPlan plan = old;
  plan.plugin = std::move(plugin);
  plan.drafter.reset();
  ask_plugin(plan);
  if (plan.needs.vocab_size != old.needs.vocab_size) {
    throw InputError(fmt::format("it has a vocabulary of {} tokens, and the old build one of {}", plan.needs.vocab_size,
                                 old.needs.vocab_size));
  }
  if (plan.tower) check_tower(*plan.tower, plan);
  const CapacityWish capacity{old.fit.context, old.fit.lanes};
  plan.fit = fit_memory(plan.needs, capacity, old.fit.budget_bytes);
  // One that was left out, for want of memory perhaps, stays out.
  if (old.drafter) keep_drafter(plan, *old.drafter, capacity, old.fit.budget_bytes);
  keep_pool(plan, old.fit.pool_tokens);
  return plan;
}

}  // namespace tf::core
