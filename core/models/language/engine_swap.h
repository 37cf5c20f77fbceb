#pragma once

#include "core/models/language/schedulers.h"
#include "core/models/plan/model_plan.h"
#include "core/models/swappable.h"

namespace tf::core {

// Moves the main scheduler and its streams from the build of one plan to that of another. As Swappable::swap_to.
SwapOutcome swap_engine(Schedulers& schedulers, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options,
                        bool is_immediate);

}  // namespace tf::core
