#pragma once

#include "sdk/fused/lone_rounds.h"

namespace tf::nemotron_bolt {

// Defined only in builds with CUDA.
sdk::fused::Tuning round_tuning();

}  // namespace tf::nemotron_bolt
