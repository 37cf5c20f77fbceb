#include "host/worker/loaded_models.h"

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "core/models/plan/tower_plan.h"
#include "core/util/log.h"
#include "host/served_models/model_kind.h"

namespace tf::host {
namespace {

std::unique_ptr<core::Tower> load_embedder(const core::PluginRegistry& registry, const core::ModelOptions& options) {
  const core::TowerPlan plan = core::plan_embedder(registry, options);
  core::log_info("loading {} with plugin {}", plan.name, plan.plugin->info().name);
  core::log_target(plan);
  return core::or_refuse(plan, [&] { return std::make_unique<core::Tower>(plan, options.memory_bytes); });
}

bool engine_serves(const core::PluginRegistry& registry, const core::ModelOptions& model) {
  const core::Checkpoint checkpoint(model.path);
  const char* capability = traits_of(kind_of(registry, model)).capability;
  return std::ranges::any_of(registry.plugins(), [&](const auto& plugin) {
    return plugin->info().name == model.engine && !plugin->refusal(checkpoint.abi(), capability);
  });
}

// --engine is for the models that its plugin can serve. If there is none it stays, and loading says why.
void narrow_engine(const core::PluginRegistry& registry, std::vector<core::ModelSource>& sources) {
  std::vector<core::ModelOptions*> others;
  for (core::ModelSource& source : sources) {
    if (source.options.engine.empty() || !engine_serves(registry, source.options)) others.push_back(&source.options);
  }
  if (others.size() == sources.size()) return;
  for (core::ModelOptions* options : others) options->engine.clear();
}

}  // namespace

LoadedModels::LoadedModels(const core::PluginRegistry& registry, std::vector<core::ModelSource>& sources,
                           const std::function<void()>& after_step)
    : models_(sources.size()) {
  narrow_engine(registry, sources);
  std::vector<size_t> languages;
  for (size_t i = 0; i < sources.size(); ++i) {
    const core::ModelOptions& options = sources[i].options;
    const ModelKind kind = kind_of(registry, options);
    if (kind == ModelKind::kLanguage) languages.push_back(i);
    if (kind == ModelKind::kImageEmbedder) models_[i].embedder = load_embedder(registry, options);
    if (kind == ModelKind::kLatent) models_[i].vae = std::make_unique<core::LatentEngine>(registry, options);
  }
  for (const size_t i : languages) {
    Model& model = models_[i];
    model.language = std::make_unique<core::LanguageEngine>(registry, sources[i].options, sources[i].text, after_step);
    model.guides = std::make_unique<Guides>(model.language->model());
    sources[i].text = model.language->take_text();
  }

  std::set<std::string> names;
  for (const core::ModelSummary& summary : summaries()) {
    const Model& model = models_[names.size()];
    const std::string& engine = sources[names.size()].options.engine;
    const std::string name = std::visit([](const auto& held) { return held.name; }, summary);
    if (!names.insert(name).second) {
      throw core::InputError(fmt::format("two models are named \"{}\"; give each its own --name", name));
    }
    if (model.language) capabilities_.push_back({name, engine, model.language.get()});
    if (model.vae) capabilities_.push_back({name, engine, model.vae.get()});
    // --engine names a language model's plugin, and not its tower's.
    if (model.tower() != nullptr) capabilities_.push_back({name, model.language ? "" : engine, model.tower()});
  }
}

std::vector<core::ModelSummary> LoadedModels::summaries() const {
  std::vector<core::ModelSummary> summaries;
  for (const Model& model : models_) {
    if (model.language) summaries.emplace_back(model.language->summary());
    if (model.embedder) summaries.emplace_back(summarize(model.embedder->plan()));
    if (model.vae) summaries.emplace_back(summarize(model.vae->plan()));
  }
  return summaries;
}

std::vector<core::EngineStatus> LoadedModels::statuses() const {
  std::vector<core::EngineStatus> statuses(models_.size());
  for (size_t i = 0; i < models_.size(); ++i) {
    if (models_[i].language) statuses[i] = models_[i].language->status();
    if (models_[i].embedder) statuses[i].fault = models_[i].embedder->fault();
    if (models_[i].vae) statuses[i].fault = models_[i].vae->fault();
  }
  return statuses;
}

void LoadedModels::exercise() const {
  constexpr uint32_t kPromptTokens = 4;
  constexpr uint32_t kReplyTokens = 2;
  for (const Model& model : models_) {
    if (!model.language || model.language->model().context() < kPromptTokens + kReplyTokens) continue;
    const auto done = std::make_shared<std::promise<void>>();
    std::vector<core::LaneRequest> requests(1);
    requests[0].prompt.resize(kPromptTokens);
    requests[0].max_tokens = kReplyTokens;
    requests[0].use_cache = false;
    requests[0].on_finish = [done](const core::Finish& /*finish*/) { done->set_value(); };
    const std::future<void> finished = done->get_future();
    model.language->submit(std::move(requests));
    finished.wait();
  }
}

}  // namespace tf::host
