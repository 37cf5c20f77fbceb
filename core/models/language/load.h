#pragma once

#include <memory>

#include "core/models/plan/model_plan.h"
#include "core/serving/lanes/engine.h"

namespace tf::core {

// Opens the plan's device, fits `plan` again to the memory that is really free there, and loads the weights. The
// calling thread becomes the model thread, and the plan must outlive the result. Throws InputError.
std::unique_ptr<LanguageInstance> load_instance(ModelPlan& plan, const ModelOptions& options);

// The same, with the plan as it is fitted, and on a device that is open. See DeviceLease for `lineage`. Throws
// PluginError.
std::unique_ptr<LanguageInstance> create_instance(const ModelPlan& plan, uint64_t lineage = 0);

// Refits the plan, for an instance that is to run beside the model's own. `pool_tokens` is a context or more.
void shrink(ModelPlan& plan, uint32_t lanes, uint64_t pool_tokens);

// As load_instance, with drafting and the prompt cache as the options have them.
Engine load_engine(ModelPlan& plan, const ModelOptions& options);

}  // namespace tf::core
