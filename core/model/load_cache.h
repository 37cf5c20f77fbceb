#pragma once

#include <memory>
#include <string>

#include "core/cache/prompt_cache.h"
#include "core/model/plan.h"

namespace tf::core {

// The prompt cache for a model that is loaded, sized from what it has left free. Null, and the log says why, if it is
// turned off, the plugin has no snapshots or not one state would fit.
std::unique_ptr<PromptCache> load_cache(Generator& generator, const ModelPlan& plan, const ModelOptions& options);

// Equal for two instances that can use each other's states. Empty for one without snapshots.
std::string state_identity(Generator& generator, const ModelPlan& plan);

// After a swap that changed the identity: empties the cache, turns it off or makes one, as the new build calls for.
void renew_cache(std::unique_ptr<PromptCache>& cache, Generator& generator, const ModelPlan& plan,
                 const ModelOptions& options);

}  // namespace tf::core
