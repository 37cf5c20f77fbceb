// /v1/images/encode and /decode. Each gives the reply's body, blocks until the model is through, and throws InputError.
#pragma once

#include <boost/json/object.hpp>

#include "core/media/cancel.h"
#include "host/api/fields.h"

namespace tf::core {
class LatentModel;
}

namespace tf::host {

boost::json::object answer_encode(core::LatentModel& model, const Field& body, const core::IsCancelled& is_cancelled);
boost::json::object answer_decode(core::LatentModel& model, const Field& body, const core::IsCancelled& is_cancelled);

}  // namespace tf::host
