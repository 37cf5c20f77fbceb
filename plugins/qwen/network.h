// Binds a checkpoint's tensors to blocks. A layer's kinds are those that its tensors show.
#pragma once

#include "plugins/qwen/settings.h"
#include "sdk/model/model.h"

namespace tf::qwen {

sdk::Model bind_model(const Settings& settings, sdk::Binder& weights);
// None if the checkpoint has no MTP head.
sdk::Drafter bind_mtp(const Settings& settings, sdk::Binder& weights);

}  // namespace tf::qwen
