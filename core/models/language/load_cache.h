#pragma once

#include <memory>
#include <string>

#include "core/models/plan/model_plan.h"
#include "core/serving/cache/prompt_cache.h"

namespace tf::core {

// The prompt cache for a model that is loaded, sized from what it has left free. Null, and the log says why, if it is
// turned off, the plugin has no snapshots or not one state would fit.
std::unique_ptr<PromptCache> load_cache(LanguageInstance& instance, const ModelPlan& plan, const ModelOptions& options);

// Equal for two instances that can use each other's states. Empty for one without snapshots.
std::string state_identity(LanguageInstance& instance, const ModelPlan& plan);

// After a swap that changed the identity: empties the cache, turns it off or makes one, as the new build calls for.
void renew_cache(std::unique_ptr<PromptCache>& cache, LanguageInstance& instance, const ModelPlan& plan,
                 const ModelOptions& options);

}  // namespace tf::core
