#include "core/models/language/language_engine.h"

#include <utility>

#include "core/models/language/engine_swap.h"
#include "core/models/language/load.h"
#include "core/models/plan/tower_plan.h"
#include "core/models/vision/media.h"
#include "core/models/vision/tower.h"
#include "core/util/log.h"

namespace tf::core {

// The weights come last, so that a fault in a small file is not found after a long load.
LanguageEngine::LanguageEngine(const PluginRegistry& registry, const ModelOptions& options,
                               const std::shared_ptr<const ModelText>& text, std::function<void()> after_step)
    : options_(options),
      plan_(plan_model(registry, options)),
      text_(text ? nullptr : std::make_shared<const ModelText>(read_model_text(plan_, options))),
      model_([this] { return summary(); }, text ? *text : *text_) {
  if (plan_.tower) load_tower();
  schedulers_ = std::make_unique<Schedulers>([&] { return load_engine(plan_, options); }, model_.eos_tokens(),
                                             std::move(after_step));
}

LanguageEngine::~LanguageEngine() = default;

// Before the language model, which fits itself to the memory that is left.
void LanguageEngine::load_tower() {
  // The tower alone holds its plugin, which a swap can then unload.
  const TowerPlan plan = plan_.tower.value();
  plan_.tower.value().plugin.reset();
  try {
    log_info("loading the vision tower with plugin {}, on {}", plan.plugin->info().name, plan.target.name);
    tower_ = std::make_unique<Tower>(plan, options_.memory_bytes);
  } catch (const std::runtime_error& error) {  // the plugin's, or the device's
    return drop_tower(
        plan_, fmt::format("plugin {} cannot load the vision tower: {}", plan.plugin->info().name, error.what()));
  }
  // A limit that would have every picture refused is refused now.
  constexpr PictureSize kOrdinary{512, 512};
  if (const uint32_t limit = options_.vision.image_tokens; limit != 0) {
    naming(fmt::format("--vision-image-tokens {}", limit),
           [&] { tower_->measure(image_media(kOrdinary, limit, nullptr)); });
  }
}

ModelPlan LanguageEngine::plan() const {
  const std::lock_guard lock(mutex_);
  return plan_;
}

LanguageSummary LanguageEngine::summary() const {
  const std::lock_guard lock(mutex_);
  LanguageSummary summary = summarize(plan_);
  if (tower_) summary.tower = summarize(tower_->plan());
  return summary;
}

std::vector<RequestHandle> LanguageEngine::submit(std::vector<LaneRequest> requests,
                                                  std::shared_ptr<const Plugin> older) {
  std::vector<std::unique_ptr<Stream>> streams;
  std::vector<RequestHandle> handles;
  uint64_t tokens = 0;
  for (LaneRequest& request : requests) {
    handles.emplace_back(streams.emplace_back(std::make_unique<Stream>(std::move(request)))->cancelled);
    tokens += streams.back()->length();
  }
  if (!older) {
    schedulers_->submit(std::move(streams));
    return handles;
  }
  const ModelPlan older_plan = plan_successor(plan(), std::move(older));
  std::unique_ptr<Annex> annex = schedulers_->open_annex(older_plan, static_cast<uint32_t>(streams.size()), tokens);
  schedulers_->finish_in(std::move(annex), std::move(streams));
  return handles;
}

EngineStatus LanguageEngine::status() const {
  EngineStatus status = schedulers_->status();
  if (tower_ && status.fault.empty()) status.fault = tower_->fault();
  return status;
}

PluginUse LanguageEngine::plugin_use() const {
  const ModelPlan now = plan();
  return {TF_GENERATE, now.checkpoint, now.target};
}

SwapOutcome LanguageEngine::swap_to(std::shared_ptr<const Plugin> plugin, bool is_immediate) {
  const ModelPlan old = plan();
  ModelPlan next = plan_successor(old, std::move(plugin));
  SwapOutcome outcome = swap_engine(*schedulers_, old, next, options_, is_immediate);
  const std::lock_guard lock(mutex_);
  plan_ = std::move(next);
  return outcome;
}

}  // namespace tf::core
