#pragma once

#include <memory>

#include "core/models/reload/reloader.h"
#include "host/http/exchange.h"

namespace tf::host {

// Answers POST /v1/plugins/reload once the reload is done, and does not wait for it.
void answer_reload(core::Reloader& reloader, const std::shared_ptr<http::Exchange>& exchange);

}  // namespace tf::host
