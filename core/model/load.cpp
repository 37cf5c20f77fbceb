#include "core/model/load.h"

#include <chrono>

#include "core/checkpoint/checkpoint.h"
#include "core/log.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

void log_fit(const MemoryFit& fit) {
  if (!fit.reduction.empty()) log_line(LogLevel::kWarning, fit.reduction);
  log_info("context {}, lanes {}, KV pool of {} tokens; memory {} of {}", fit.context, fit.lanes, fit.pool_tokens,
           format_bytes(fit.used_bytes()), format_bytes(fit.budget_bytes));
}

}  // namespace

std::unique_ptr<Generator> load_generator(ModelPlan& plan, const ModelOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const std::shared_ptr<Device> device = Device::open(plan.target, options.memory_bytes);
  log_info("loading {} with plugin {}", plan.name, plan.plugin->info().name);
  log_info("target {}, {}: {}", plan.target.name, plan.target.description, plan.target.reason);
  plan.fit = fit_memory(plan.needs, options.capacity, device->available_bytes());
  log_fit(plan.fit);

  const GeneratorSetup setup{
      .generate = static_cast<const tf_generate*>(plan.plugin->capability(TF_GENERATE)),
      .inspect = static_cast<const tf_inspect*>(plan.plugin->capability(TF_INSPECT)),
      .checkpoint = &plan.checkpoint->abi(),
      .plan = plan.needs,
      .config = {TF_GENERATE_CONFIG_SIZE, plan.fit.lanes, plan.fit.context, plan.fit.pool_tokens}};
  try {
    auto generator =
        std::make_unique<Generator>(setup, std::make_unique<DeviceLease>(device, plan.target, plan.checkpoint->id()));
    log_info("loaded {} in {:.1f} s", plan.name,
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    return generator;
  } catch (const PluginError& error) {
    throw plan.refusal(error.what());
  }
}

}  // namespace tf::core
