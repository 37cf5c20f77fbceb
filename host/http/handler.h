#pragma once

#include <memory>

#include "host/http/exchange.h"
#include "host/http/request.h"

namespace tf::http {

// What a server asks of the application.
class Handler {
 public:
  virtual ~Handler() = default;

  // Must not throw. A POST is handled on a worker thread and may take its time; any other request is handled on the
  // loop's, so that it is answered however busy the workers are, and must not block.
  virtual void handle(const std::shared_ptr<Exchange>& exchange) = 0;

  // The answer to bytes that are not an acceptable request.
  virtual Response refusal(const StatusError& error) const = 0;
};

}  // namespace tf::http
