#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/models/language/language_engine.h"
#include "core/models/latent/engine.h"
#include "core/models/vision/tower.h"
#include "core/worker/protocol.h"
#include "host/generation/guides/guides.h"

namespace tf::host {

// The models that a worker holds. The list never changes, so any thread may use it.
class LoadedModels {
 public:
  // One of the three is set.
  struct Model {
    std::unique_ptr<core::LanguageEngine> language;
    std::unique_ptr<core::Tower> embedder;
    std::unique_ptr<core::LatentEngine> vae;
    std::unique_ptr<Guides> guides;  // a language model's

    // Null if it has none.
    core::Tower* tower() const { return language ? language->tower() : embedder.get(); }
  };

  // Language models load last, since they take what memory is left. Each of `sources` is left with its text if that was
  // read here, and otherwise with none. See Scheduler for `after_step`. Throws InputError.
  LoadedModels(const core::PluginRegistry& registry, std::vector<core::ModelSource>& sources,
               const std::function<void()>& after_step);

  const Model& operator[](uint32_t model) const { return models_.at(model); }
  // All that a reload may swap.
  const std::vector<core::ServedCapability>& capabilities() const { return capabilities_; }
  std::vector<core::ModelSummary> summaries() const;
  std::vector<core::EngineStatus> statuses() const;

  // Has each language model write a short reply, whatever comes of it.
  void exercise() const;

 private:
  std::vector<Model> models_;
  std::vector<core::ServedCapability> capabilities_;
};

}  // namespace tf::host
