#include "host/cli/any_plan.h"

#include "core/checkpoint/generation_defaults.h"
#include "core/checkpoint/load_tokenizer.h"
#include "core/models/plan/tower_plan.h"
#include "core/text/tokenizer.h"
#include "host/served_models/model_kind.h"

namespace tf::host {

AnyPlan plan_any(const core::PluginRegistry& registry, const core::ModelOptions& model) {
  const ModelKind kind = kind_of(registry, model);
  if (kind == ModelKind::kLatent) return core::plan_latent(registry, model);
  if (kind == ModelKind::kImageEmbedder) return core::plan_embedder(registry, model);
  core::ModelPlan plan = core::plan_model(registry, model);
  core::load_tokenizer(core::read_tokenizer_file(*plan.checkpoint));
  core::read_generation_defaults(*plan.checkpoint);
  return plan;
}

}  // namespace tf::host
