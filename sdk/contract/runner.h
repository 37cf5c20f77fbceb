#pragma once

#include <functional>
#include <string>
#include <vector>

#include "abi/kernels.h"
#include "sdk/contract/case.h"

namespace tf::sdk::contract {

class Rig;

using Sink = std::function<void(const tf_contract_result&)>;

// Runs the cases that the rig's target has and `filter` lets through, then checks the image's coverage.
void run_cases(Rig& rig, const std::vector<Case>& cases, const std::string& filter, bool require_coverage,
               const Sink& sink);

}  // namespace tf::sdk::contract
