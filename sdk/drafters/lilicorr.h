#pragma once

#include "abi/checkpoint.h"
#include "abi/plan.h"
#include "sdk/model/model.h"

namespace tf::sdk {

// Reads a LiLiCorr checkpoint as the drafter of `model`. Throws TF_NOT_SERVED for a checkpoint of another kind, and
// names the setting in which it does not fit the model. `report` may be null.
LiLiCorr describe_lilicorr(const tf_checkpoint& checkpoint, const Model& model, const tf_plan_report* report);

}  // namespace tf::sdk
