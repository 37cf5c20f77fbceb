#pragma once

#include <boost/json/value.hpp>

#include "core/loader/registry.h"
#include "core/model/language_model.h"

namespace tf::host {

// The body of /v1/plugins.
boost::json::object describe_plugins(const core::PluginRegistry& registry);
// An entry of /v1/models.
boost::json::object describe_model(const core::LanguageModel& model, int64_t created);
// An entry of /health. It has an `error` if the model can serve no more.
boost::json::object describe_health(const core::LanguageModel& model);
// Null without one.
boost::json::value describe_drafter(const core::ModelPlan& plan);

}  // namespace tf::host
