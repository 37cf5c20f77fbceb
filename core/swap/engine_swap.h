#pragma once

#include "core/lanes/scheduler.h"
#include "core/model/plan.h"
#include "core/swap/swappable.h"

namespace tf::core {

// Has the scheduler, which serves `from`, serve `to` with the same streams. As Swappable::swap_to.
SwapOutcome swap_engine(Scheduler& scheduler, const ModelPlan& from, const ModelPlan& to, const ModelOptions& options);

}  // namespace tf::core
