#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/models/plan/model_plan.h"
#include "core/models/reload/reload.h"
#include "host/generation/request/defaults.h"

namespace tf::core {
class ImageEmbedder;
class LatentModel;
}  // namespace tf::core

namespace tf::host {

class Generator;

// The code of an InputError for a model that this server does not have.
constexpr char kModelNotFound[] = "model_not_found";

// Both in one order, which is also that in which a checkpoint is tried for each kind.
enum class ModelKind : uint8_t { kLanguage, kImageEmbedder, kLatent };
using ServedModel =
    std::variant<std::shared_ptr<Generator>, std::shared_ptr<core::ImageEmbedder>, std::shared_ptr<core::LatentModel>>;

// By the capability that a plugin serves for the checkpoint. With none, an InputError has each plugin's reason.
ModelKind kind_of(const core::PluginRegistry& registry, const core::ModelOptions& options);

// Every loaded model. The list never changes, so any thread may use it.
class ServedModels {
 public:
  // Language models load last, since they take what memory is left. Throws InputError.
  ServedModels(const core::PluginRegistry& registry, const std::vector<core::ModelOptions>& models,
               const Defaults& defaults);

  // Calls `visitor` with a reference to each model, in the order given.
  template <typename Visitor>
  void for_each(Visitor visitor) const {
    for (const ServedModel& model : models_) std::visit([&](const auto& held) { visitor(*held); }, model);
  }

  // The model that a request means. The only one of its kind goes by any name but another model's, or by none.
  // Throws InputError.
  template <typename Model>
  Model& choose(const std::optional<std::string>& name) const {
    return *std::get<std::shared_ptr<Model>>(choose(ServedModel(std::shared_ptr<Model>()).index(), name));
  }

  // All that a reload may swap.
  const std::vector<core::ServedCapability>& capabilities() const { return capabilities_; }

 private:
  const ServedModel& choose(size_t kind, const std::optional<std::string>& name) const;

  std::vector<ServedModel> models_;
  std::vector<core::ServedCapability> capabilities_;
};

}  // namespace tf::host
