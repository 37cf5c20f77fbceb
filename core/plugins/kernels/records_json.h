#pragma once

#include <boost/json/array.hpp>
#include <span>

#include "core/plugins/kernels/records.h"

namespace tf::core {

// An object for each record, with the ABI's field names.
boost::json::array records_as_json(std::span<const KernelRecord> records);

}  // namespace tf::core
