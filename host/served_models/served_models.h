#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "host/generation/request/defaults.h"
#include "host/served_models/model_kind.h"

namespace tf::core {
class ImageEmbedder;
class LatentModel;
class RemoteTower;
class Supervisor;
}  // namespace tf::core

namespace tf::host {

class Generator;

// The code of an InputError for a model that this server does not have.
constexpr char kModelNotFound[] = "model_not_found";

// By ModelKind.
using ServedModel =
    std::variant<std::shared_ptr<Generator>, std::shared_ptr<core::ImageEmbedder>, std::shared_ptr<core::LatentModel>>;

// Every model that the worker has loaded. The list never changes, so any thread may use it.
class ServedModels {
 public:
  // Starts the worker. Throws InputError.
  ServedModels(const std::vector<std::filesystem::path>& plugin_folders, const std::vector<core::ModelOptions>& models,
               const Defaults& defaults, const core::ReloadOptions& options);
  ~ServedModels();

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

  core::Supervisor& supervisor() const { return *supervisor_; }

 private:
  const ServedModel& choose(size_t kind, const std::optional<std::string>& name) const;

  std::unique_ptr<core::Supervisor> supervisor_;
  std::vector<std::unique_ptr<core::RemoteTower>> towers_;
  std::vector<ServedModel> models_;
};

}  // namespace tf::host
