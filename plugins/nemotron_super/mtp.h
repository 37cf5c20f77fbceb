#pragma once

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/model/model.h"

namespace tf::nemotron_super {

// The MTP head of Super and Lightning, if the checkpoint has its tensors. The config is not asked, since exporters
// drop the head and leave its keys.
sdk::Drafter describe_mtp(const sdk::Config& config, sdk::Binder& weights, const sdk::Model& model);

// An MTP head in a GGUF of its own, or else LiLiCorr.
sdk::Drafter read_drafter(const tf_checkpoint& checkpoint, const sdk::Model& model, const tf_plan_report* report);

}  // namespace tf::nemotron_super
