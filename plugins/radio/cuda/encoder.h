#pragma once

#include <memory>

#include "plugins/radio/target.h"

namespace tf::radio::cuda {

std::unique_ptr<Encoder> load_encoder(const Tower& tower, const tf_device& device);

}  // namespace tf::radio::cuda
