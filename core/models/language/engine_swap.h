#pragma once

#include "core/models/plan/model_plan.h"
#include "core/models/swappable.h"
#include "core/serving/lanes/scheduler.h"

namespace tf::core {

// Moves a running scheduler and its streams from the build of one plan to that of another. As Swappable::swap_to.
SwapOutcome swap_engine(Scheduler& scheduler, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options);

}  // namespace tf::core
