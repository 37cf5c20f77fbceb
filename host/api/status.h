#pragma once

#include <boost/json/value.hpp>

#include "core/models/plan/summary.h"
#include "host/served_models/served_models.h"

namespace tf::host {

// The body of /v1/plugins.
boost::json::object describe_plugins(const std::vector<core::PluginInfo>& plugins);
// An entry of /v1/models.
boost::json::object describe_model(const Generator& generator, int64_t created);
boost::json::object describe_model(const core::ImageEmbedder& model, int64_t created);
boost::json::object describe_model(const core::LatentModel& model, int64_t created);
// An entry of /health. It has an `error` if the model can serve no more.
boost::json::object describe_health(const Generator& generator);
boost::json::object describe_health(const core::ImageEmbedder& model);
boost::json::object describe_health(const core::LatentModel& model);
// The `worker` of /health.
boost::json::object describe_worker(const core::Supervisor& supervisor);
// Null without one.
boost::json::value describe_drafter(const std::optional<core::DrafterSummary>& drafter);

}  // namespace tf::host
