#pragma once

#include "core/media/picture.h"
#include "core/models/plan/latent_plan.h"
#include "host/verify/report.h"

namespace tf::host::verification {

// A VAE's yardsticks read the checkpoint as its target does, and so cannot show that both round its weights. This lends
// it weights that are rounded to bf16 already: if the picture's rows keep their bits, it rounds them itself.
void check_stored_weights(Report& report, core::LatentPlan plan, const core::ModelOptions& options,
                          const core::Picture& picture);

}  // namespace tf::host::verification
