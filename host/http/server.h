#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "host/http/handler.h"
#include "host/http/limits.h"
#include "host/http/listener.h"

namespace tf::http {

// Serves HTTP/1.1 on this thread. SIGTERM closes the listeners, and it returns when the requests under way are
// answered. SIGINT, or a second SIGTERM, disconnects them instead. A fault of the handler ends it too, and is thrown.
// `hang_up`, which must not block, is called at each SIGHUP. Once it has returned, those three signals do nothing.
void serve(std::vector<std::unique_ptr<Listener>> listeners, const Limits& limits, Handler& handler,
           std::function<void()> hang_up);

}  // namespace tf::http
