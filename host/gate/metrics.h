#pragma once

#include <string>

#include "core/plugins/registry.h"
#include "host/gate/request_log.h"
#include "host/served_models/served_models.h"

namespace tf::host {

// In Prometheus' text format.
std::string write_metrics(const ServedModels& models, const core::PluginRegistry& registry, const RequestLog& log);

}  // namespace tf::host
