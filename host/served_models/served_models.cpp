#include "host/served_models/served_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "core/checkpoint/checkpoint.h"
#include "core/models/latent/model.h"
#include "core/models/vision/image_embedder.h"
#include "core/models/vision/media_encoder.h"
#include "core/plugins/unserved.h"
#include "host/generation/generator.h"

namespace tf::host {
namespace {

struct Kind {
  const char* capability;
  const char* noun;
  const char* route;
};

// By ModelKind.
constexpr Kind kKinds[] = {
    {TF_GENERATE, "a language model", "/v1/chat/completions"},
    {TF_VISION, "an image-embedding model", "/v1/embeddings"},
    {TF_LATENT, "a VAE", "/v1/images/encode"},
};
static_assert(std::size(kKinds) == std::variant_size_v<ServedModel>);

ServedModel load(const core::PluginRegistry& registry, const core::ModelOptions& options, const Defaults& defaults) {
  switch (kind_of(registry, options)) {
    case ModelKind::kImageEmbedder:
      return std::make_shared<core::ImageEmbedder>(registry, options);
    case ModelKind::kLatent:
      return std::make_shared<core::LatentModel>(registry, options);
    case ModelKind::kLanguage:
      break;
  }
  return std::make_shared<Generator>(registry, options, defaults);
}

void add_capabilities(Generator& generator, const std::string& engine,
                      std::vector<core::ServedCapability>& capabilities) {
  capabilities.push_back({generator.name(), engine, &generator.model()});
  // --engine names the language model's plugin.
  if (core::MediaEncoder* media_encoder = generator.model().media_encoder())
    capabilities.push_back({generator.name(), "", &media_encoder->tower});
}

void add_capabilities(core::ImageEmbedder& embedder, const std::string& engine,
                      std::vector<core::ServedCapability>& capabilities) {
  capabilities.push_back({embedder.name(), engine, &embedder.tower()});
}

void add_capabilities(core::LatentModel& vae, const std::string& engine,
                      std::vector<core::ServedCapability>& capabilities) {
  capabilities.push_back({vae.name(), engine, &vae});
}

std::string name_of(const ServedModel& model) {
  return std::visit([](const auto& held) { return std::string(held->name()); }, model);
}

bool engine_serves(const core::PluginRegistry& registry, const core::ModelOptions& model) {
  const core::Checkpoint checkpoint(model.path);
  const char* capability = kKinds[static_cast<size_t>(kind_of(registry, model))].capability;
  return std::ranges::any_of(registry.plugins(), [&](const auto& plugin) {
    return plugin->info().name == model.engine && !plugin->refusal(checkpoint.abi(), capability);
  });
}

// --engine is for the models that its plugin can serve. If there is none it stays, and loading says why.
std::vector<core::ModelOptions> narrow_engine(const core::PluginRegistry& registry,
                                              const std::vector<core::ModelOptions>& models) {
  std::vector<core::ModelOptions> narrowed = models;
  bool is_used = false;
  for (core::ModelOptions& model : narrowed) {
    if (!model.engine.empty() && !engine_serves(registry, model)) model.engine.clear();
    is_used |= !model.engine.empty();
  }
  return is_used ? narrowed : models;
}

}  // namespace

ModelKind kind_of(const core::PluginRegistry& registry, const core::ModelOptions& options) {
  const core::Checkpoint checkpoint(options.path);
  for (const Kind& kind : kKinds) {
    for (const auto& plugin : registry.plugins()) {
      if (!plugin->refusal(checkpoint.abi(), kind.capability)) return static_cast<ModelKind>(&kind - kKinds);
    }
  }
  if (options.engine.empty()) core::refuse_if_unserved(registry.plugins(), checkpoint.abi());
  return ModelKind::kLanguage;  // loading says what is wrong with --engine, or with the plugins
}

ServedModels::ServedModels(const core::PluginRegistry& registry, const std::vector<core::ModelOptions>& models,
                           const Defaults& defaults) {
  const std::vector<core::ModelOptions> options = narrow_engine(registry, models);
  models_.resize(models.size());
  for (const bool languages : {false, true}) {
    for (size_t i = 0; i < models.size(); ++i) {
      const bool is_language = kind_of(registry, options[i]) == ModelKind::kLanguage;
      if (is_language == languages) models_[i] = load(registry, options[i], defaults);
    }
  }
  for (size_t i = 0; i < models.size(); ++i) {
    const std::string name = name_of(models_[i]);
    if (std::ranges::count(models_, name, name_of) > 1) {
      throw core::InputError(fmt::format("two models are named \"{}\"; give each its own --name", name));
    }
    std::visit([&](const auto& held) { add_capabilities(*held, options[i].engine, capabilities_); }, models_[i]);
  }
}

const ServedModel& ServedModels::choose(size_t kind, const std::optional<std::string>& name) const {
  const auto wrong_kind = [&](const ServedModel& model) {
    const Kind& actual = kKinds[model.index()];
    return core::InputError(fmt::format("this needs {}, and \"{}\" is {}, for {}", kKinds[kind].noun, name_of(model),
                                        actual.noun, actual.route),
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
