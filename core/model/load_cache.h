#pragma once

#include <memory>

#include "core/cache/prompt_cache.h"
#include "core/model/plan.h"

namespace tf::core {

// The prompt cache for a model that is loaded, sized from what it has left free. Null, and the log says why, if it is
// turned off, the plugin has no snapshots or not one state would fit.
std::unique_ptr<PromptCache> load_cache(Generator& generator, const ModelPlan& plan, const ModelOptions& options);

}  // namespace tf::core
