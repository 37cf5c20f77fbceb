// How the rows of a VAE with no batch norm are scaled. Its weights do not say.
#pragma once

#include "abi/checkpoint.h"
#include "plugins/idol/vae.h"
#include "sdk/checkpoint/config.h"

namespace tf::idol {

// Sets the family, shift and factor, or refuses the checkpoint if nothing tells them. `config` is the VAE's own, or
// empty; `vae` has its geometry.
void read_scaling(const tf_checkpoint& checkpoint, const sdk::Config& config, Vae& vae);

}  // namespace tf::idol
