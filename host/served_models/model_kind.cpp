#include "host/served_models/model_kind.h"

#include <fmt/core.h>

#include "abi/latent.h"
#include "abi/vision.h"
#include "core/checkpoint/checkpoint.h"
#include "core/util/error.h"

namespace tf::host {
namespace {

// By ModelKind.
constexpr KindTraits kKinds[] = {
    {TF_GENERATE, "a language model", "/v1/chat/completions"},
    {TF_VISION, "an image-embedding model", "/v1/embeddings"},
    {TF_LATENT, "a VAE", "/v1/images/encode"},
};

}  // namespace

const KindTraits& traits_of(ModelKind kind) { return kKinds[static_cast<size_t>(kind)]; }

ModelKind kind_of(const core::PluginRegistry& registry, const core::ModelOptions& options) {
  for (const KindTraits& kind : kKinds) {
    if (options.capability == kind.capability) return static_cast<ModelKind>(&kind - kKinds);
  }
  const core::Checkpoint checkpoint(options.path);
  std::string reasons;
  for (const KindTraits& kind : kKinds) {
    for (const auto& plugin : registry.plugins()) {
      if (plugin->capability(kind.capability) == nullptr) continue;
      const std::optional<std::string> refusal = plugin->refusal(checkpoint.abi(), kind.capability);
      if (!refusal) return static_cast<ModelKind>(&kind - kKinds);
      reasons += fmt::format("\n  {}: {}", plugin->info().name, *refusal);
    }
  }
  // Loading says what is wrong with --engine, or with the plugins.
  if (reasons.empty() || !options.engine.empty()) return ModelKind::kLanguage;
  throw core::InputError(fmt::format("no plugin serves {}:{}", checkpoint.path().string(), reasons));
}

}  // namespace tf::host
