#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "host/http/handler.h"
#include "host/http/listener.h"

namespace tf::http {

// Serves HTTP/1.1 on this thread until SIGINT or SIGTERM, then disconnects every client and returns. Calls `ready`
// once requests and those signals are being handled, and `hang_up`, which must not block, at each SIGHUP.
void serve(const std::vector<std::unique_ptr<Listener>>& listeners, Handler& handler,
           const std::function<void()>& ready, std::function<void()> hang_up);

}  // namespace tf::http
