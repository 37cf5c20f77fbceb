// A RADIO checkpoint by itself, which is an embedding model.
#pragma once

#include "plugins/radio/model.h"
#include "sdk/checkpoint/binder.h"

namespace tf::radio {

// In transformers' form of config, or in the hub's legacy form.
bool is_standalone(const sdk::Config& config);

Model describe_standalone(const tf_checkpoint& checkpoint, const sdk::Config& config, sdk::Binder& weights,
                          bool is_plan);

}  // namespace tf::radio
