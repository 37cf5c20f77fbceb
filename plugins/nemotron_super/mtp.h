#pragma once

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/model/model.h"

namespace tf::nemotron_super {

// The MTP head of Super and Lightning, if the checkpoint has its tensors. The config is not asked, since exporters
// drop the head and leave its keys.
sdk::Drafter describe_mtp(const sdk::Config& config, sdk::Binder& weights, const sdk::Model& model);

}  // namespace tf::nemotron_super
