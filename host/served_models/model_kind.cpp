#include "host/served_models/model_kind.h"

#include "abi/latent.h"
#include "abi/vision.h"
#include "core/checkpoint/checkpoint.h"
#include "core/plugins/unserved.h"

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
  if (options.engine.empty()) core::refuse_if_unserved(registry.plugins(), checkpoint.abi());
  for (const KindTraits& kind : kKinds) {
    for (const auto& plugin : registry.plugins()) {
      if (!plugin->refusal(checkpoint.abi(), kind.capability)) return static_cast<ModelKind>(&kind - kKinds);
    }
  }
  return ModelKind::kLanguage;  // loading says what is wrong with --engine, or with the plugins
}

}  // namespace tf::host
