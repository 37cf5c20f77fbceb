#include "host/served_models/served_models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/models/vision/image_embedder.h"
#include "core/worker/remote_jobs.h"
#include "core/worker/supervisor.h"
#include "host/generation/generator.h"

namespace tf::host {
namespace {

std::string name_of(const ServedModel& model) {
  return std::visit([](const auto& held) { return std::string(held->name()); }, model);
}

}  // namespace

ServedModels::ServedModels(const std::vector<std::filesystem::path>& plugin_folders,
                           const std::vector<core::ModelOptions>& models, const Defaults& defaults,
                           const core::ReloadOptions& options)
    : supervisor_(std::make_unique<core::Supervisor>(plugin_folders, models, options)) {
  const std::shared_ptr<const core::Roster> roster = supervisor_->roster();
  for (uint32_t i = 0; i < models.size(); ++i) {
    const auto add_tower = [&] {
      return towers_.emplace_back(std::make_unique<core::RemoteTower>(*supervisor_, i)).get();
    };
    if (const auto* language = std::get_if<core::LanguageSummary>(&roster->models[i])) {
      models_.emplace_back(
          std::make_shared<Generator>(*supervisor_, i, language->tower ? add_tower() : nullptr, defaults));
    } else if (std::holds_alternative<core::TowerSummary>(roster->models[i])) {
      models_.emplace_back(std::make_shared<core::ImageEmbedder>(*add_tower(), models[i].vision));
    } else {
      models_.emplace_back(std::make_shared<core::LatentModel>(*supervisor_, i));
    }
  }
}

// Ending a request calls into its model.
ServedModels::~ServedModels() { supervisor_->stop(); }

const ServedModel& ServedModels::choose(size_t kind, const std::optional<std::string>& name) const {
  const auto wrong_kind = [&](const ServedModel& model) {
    const KindTraits& actual = traits_of(static_cast<ModelKind>(model.index()));
    return core::InputError(
        fmt::format("this needs {}, and \"{}\" is {}, for {}", traits_of(static_cast<ModelKind>(kind)).noun,
                    name_of(model), actual.noun, actual.route),
        "wrong_model_kind");
  };
  std::vector<std::string> names;
  const ServedModel* candidate = nullptr;
  for (const ServedModel& model : models_) {
    if (name_of(model) == name) return model.index() == kind ? model : throw wrong_kind(model);
    if (model.index() != kind) continue;
    names.push_back(name_of(model));
    candidate = &model;
  }
  if (candidate == nullptr) throw wrong_kind(models_.front());
  if (names.size() == 1) return *candidate;
  if (!name) throw core::InputError(fmt::format("'model' is required: this server has {}", fmt::join(names, ", ")));
  throw core::InputError(fmt::format("there is no model \"{}\"; this server has {}", *name, fmt::join(names, ", ")),
                         kModelNotFound);
}

}  // namespace tf::host
