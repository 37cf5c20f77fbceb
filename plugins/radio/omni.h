// The sight of a nemotron_h_omni checkpoint: Super VL or Bolt.
#pragma once

#include "plugins/radio/model.h"
#include "sdk/checkpoint/binder.h"

namespace tf::radio {

Model describe_omni(const tf_checkpoint& checkpoint, const sdk::Config& config, sdk::Binder& weights);

}  // namespace tf::radio
