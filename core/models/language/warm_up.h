#pragma once

#include <cstdint>
#include <memory>

#include "core/models/plan/model_plan.h"
#include "core/plugins/language_instance.h"

namespace tf::core {

struct WarmBuild {
  std::unique_ptr<LanguageInstance> instance;
  uint64_t reused_bytes = 0;  // of weights that were in place already
};

// Loads the plan as it is fitted, and has the build read a piece, run a round and draft, without touching the lanes of
// the `lineage`. The calling thread becomes its model thread. Throws PluginError.
WarmBuild load_warm(const ModelPlan& plan, uint64_t lineage);

}  // namespace tf::core
