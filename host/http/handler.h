#pragma once

#include <memory>
#include <optional>
#include <string>

#include "host/http/exchange.h"
#include "host/http/request.h"

namespace tf::http {

// What a server asks of the application. No method may throw but for want of memory, and all but `handle` run on the
// loop's thread.
class Handler {
 public:
  virtual ~Handler() = default;

  // The answer to a request that gets no further than its head, so that its body need not be read.
  virtual std::optional<Response> screen(const Request& head) const = 0;

  // The answer to what the server turns away itself. `head` holds as much as could be read.
  virtual Response refusal(const Request& head, const StatusError& error) const = 0;

  // Sees every exchange before it is answered, whoever does that.
  virtual void observe(Exchange& exchange) = 0;

  // A POST is handled on a worker thread and may take its time; any other request is handled on the loop's, so that
  // it is answered however busy the workers are, and must not block.
  virtual void handle(const std::shared_ptr<Exchange>& exchange) = 0;

  // Why the application can serve no more; empty while it can. Asked a few times a second.
  virtual std::string fault() = 0;
};

}  // namespace tf::http
