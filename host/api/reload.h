#pragma once

#include <memory>

#include "core/worker/reloader.h"
#include "host/http/exchange.h"

namespace tf::host {

// Answers POST /v1/plugins/reload or /v1/plugins/rollback once that is done, and does not wait for it.
void answer_reload(core::Reloader& reloader, const core::Supervisor& supervisor, bool is_rollback,
                   const std::shared_ptr<http::Exchange>& exchange);

}  // namespace tf::host
