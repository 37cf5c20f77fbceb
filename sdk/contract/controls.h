#pragma once

#include "sdk/contract/case.h"
#include "sdk/contract/planted.h"

namespace tf::sdk::contract {

// The case of the planted product, not yet marked as a control. With Flaw::kNone it passes every gate.
Case planted_case(Flaw flaw);

// A flaw for every gate, which shows in each run that the gate can fail.
void add_controls(Cases& cases);

}  // namespace tf::sdk::contract
