#pragma once

#include "core/models/plan/model_plan.h"

namespace tf::core {

// Turns a plain plan, fitted to `budget_bytes`, into one with the drafter that the options call for. A drafter that
// was asked for throws InputError if it cannot be had; any other is logged and left out.
void add_drafter(ModelPlan& plan, const ModelOptions& options, uint64_t budget_bytes);

// The same with the drafter that another build has, from the files as they were opened then.
void keep_drafter(ModelPlan& plan, const DrafterPlan& drafter, const CapacityOptions& wish, uint64_t budget_bytes);

// Back to the plain plan, which is then to be fitted again. Throws InputError if the drafter was asked for.
void drop_drafter(ModelPlan& plan, const std::string& reason);

}  // namespace tf::core
