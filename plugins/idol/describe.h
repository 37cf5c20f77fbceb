#pragma once

#include "abi/checkpoint.h"
#include "abi/plan.h"
#include "plugins/idol/vae.h"

namespace tf::idol {

// Throws TF_NOT_SERVED unless the tensors' names are those of a VAE of this kind.
void require_vae(const tf_checkpoint& checkpoint);

// The layout follows from the names and the geometry from the shapes; config.json is optional. `report` may be null.
Vae describe(const tf_checkpoint& checkpoint, const tf_plan_report* report);

}  // namespace tf::idol
