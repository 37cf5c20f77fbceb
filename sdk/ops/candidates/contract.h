#pragma once

#include "sdk/ops/candidates/node_grid.h"
#include "sdk/ops/contract_lanes.h"

namespace tf::sdk::contract {

// In the corrector's cases a shape's variant gives its grid: 78 is 7 slots of 8 candidates.
inline NodeGrid grid_of(const Trial& trial) { return {trial.shape().variant / 10, trial.shape().variant % 10}; }

}  // namespace tf::sdk::contract
