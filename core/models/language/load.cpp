#include "core/models/language/load.h"

#include <algorithm>

#include "core/checkpoint/checkpoint.h"
#include "core/models/callee.h"
#include "core/models/language/load_cache.h"
#include "core/models/plan/drafter_plan.h"
#include "core/models/weights_changed.h"
#include "core/serving/drafting/adaptive_drafter.h"
#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

void log_fit(const MemoryFit& fit) {
  if (!fit.reduction.empty()) log_line(LogLevel::kWarning, fit.reduction);
  log_info("context {}, lanes {}, KV pool of {} tokens, passes of {} rows; memory {} of {}", fit.context, fit.lanes,
           fit.pool_tokens, fit.pass_rows, format_bytes(fit.used_bytes()), format_bytes(fit.budget_bytes));
}

std::unique_ptr<LanguageInstance> create(ModelPlan& plan, const CapacityOptions& wish,
                                         const std::shared_ptr<Device>& device) {
  plan.fit = fit_memory(plan.needs, wish, plan.target, device->available_bytes());
  log_fit(plan.fit);
  if (plan.drafter) {
    log_info("drafting with {} ({}), up to {} tokens a round", plan.drafter->kind, plan.drafter->name,
             plan.drafter->max_depth);
  }
  return create_instance(plan);
}

std::unique_ptr<LanguageInstance> create_with_drafter_or_without(ModelPlan& plan, const CapacityOptions& wish,
                                                                 const std::shared_ptr<Device>& device) {
  if (plan.drafter && !plan.drafter->required) {
    try {
      return create(plan, wish, device);
    } catch (const std::runtime_error& error) {  // the plugin's, or the fit's
      drop_drafter(plan, error.what());
    }
  }
  return create(plan, wish, device);
}

}  // namespace

std::unique_ptr<LanguageInstance> create_instance(const ModelPlan& plan, uint64_t lineage) {
  InstanceSetup setup{
      .generate = static_cast<const tf_generate*>(plan.plugin->capability(TF_GENERATE)),
      .inspect = static_cast<const tf_inspect*>(plan.plugin->capability(TF_INSPECT)),
      .checkpoint = &plan.checkpoint->abi(),
      .plan = plan.needs,
      .config = {TF_GENERATE_CONFIG_SIZE, plan.fit.lanes, plan.fit.context, plan.fit.pool_tokens, plan.fit.pass_rows}};
  if (!plan.plugin->refusal(plan.checkpoint->abi(), TF_SNAPSHOT)) {
    setup.snapshot = static_cast<const tf_snapshot*>(plan.plugin->capability(TF_SNAPSHOT));
  }
  setup.callee = callee_of(plan, Callee::Pace::kProcessor);
  setup.handover = static_cast<const tf_handover*>(plan.plugin->capability(TF_HANDOVER));
  if (plan.drafter) {
    setup.draft = static_cast<const tf_draft*>(plan.plugin->capability(TF_DRAFT));
    setup.drafter = plan.drafter->checkpoint ? &plan.drafter->checkpoint->abi() : nullptr;
    setup.max_depth = plan.drafter->max_depth;
  }
  if (plan.reads_in_place()) {
    for (const auto& checkpoint : plan.checkpoints()) {
      setup.weight_checks.emplace_back([checkpoint] { return checkpoint->why_changed(); });
    }
  }
  auto instance = std::make_unique<LanguageInstance>(
      setup,
      std::make_unique<DeviceLease>(Device::open(plan.target, std::nullopt), plan.target, plan.weights_id(), lineage));
  for (const auto& checkpoint : plan.checkpoints()) finish_loading(*checkpoint);
  return instance;
}

std::unique_ptr<LanguageInstance> load_instance(ModelPlan& plan, const ModelOptions& options) {
  const double start = steady_seconds();
  const std::shared_ptr<Device> device = Device::open(plan.target, options.memory_bytes);
  log_info("loading {} with plugin {}", plan.name, plan.plugin->info().name);
  log_target(plan);
  auto instance = or_refuse(plan, [&] { return create_with_drafter_or_without(plan, options.capacity, device); });
  log_info("loaded {} in {:.1f} s", plan.name, steady_seconds() - start);
  return instance;
}

void shrink(ModelPlan& plan, uint32_t lanes, uint64_t pool_tokens) {
  const uint64_t page_tokens = std::max(plan.needs.page_tokens, 1U);
  const auto whole_pages = [&](uint64_t tokens) { return (tokens + page_tokens - 1) / page_tokens * page_tokens; };
  plan.fit.lanes = lanes;
  plan.fit.pass_rows = plan.needs.max_piece_rows;
  plan.fit.pool_tokens = std::min(whole_pages(pool_tokens), lanes * whole_pages(plan.fit.context));
}

Engine load_engine(ModelPlan& plan, const ModelOptions& options) {
  if (!options.cache.folder.empty()) prepare_state_folder(options.cache.folder);
  Engine engine{load_instance(plan, options)};
  if (options.drafts.enabled) engine.drafter = std::make_unique<AdaptiveDrafter>(*engine.instance);
  engine.cache = load_cache(*engine.instance, plan, options);
  return engine;
}

}  // namespace tf::core
