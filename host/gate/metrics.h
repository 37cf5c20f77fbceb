#pragma once

#include <string>

#include "host/gate/request_log.h"
#include "host/served_models/served_models.h"

namespace tf::host {

// In Prometheus' text format.
std::string write_metrics(const ServedModels& models, const RequestLog& log);

}  // namespace tf::host
