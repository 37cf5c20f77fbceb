// Holds the table of limits, and the records, to what the driver says.
#pragma once

#include <string>
#include <vector>

#include "core/plugins/kernels/limits.h"

namespace tf::core {

// Of the card that models run on. Throws std::runtime_error if there is none.
SmLimits driver_limits();

// Each is empty when all agrees.
std::vector<std::string> differences(const SmLimits& table, const SmLimits& driver);
// Loads the record's function on the card.
std::vector<std::string> differences_when_loaded(const tf_kernels& table, const KernelRecord& record);

}  // namespace tf::core
