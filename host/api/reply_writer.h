#pragma once

#include <string>

#include "host/generation/reply.h"
#include "host/http/exchange.h"

namespace tf::host {

// Writes one reply in an API's dialect: either `whole`, or `open`, any number of `delta` and `close`. A reply that
// comes to `whole` or `close` may have failed, but was not cancelled.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual void whole(const Reply& reply, http::Exchange& exchange) = 0;

  virtual void open(http::Exchange& exchange) = 0;
  virtual void delta(const Delta& delta, http::Exchange& exchange) = 0;
  virtual void close(const Reply& reply, http::Exchange& exchange) = 0;
};

}  // namespace tf::host
