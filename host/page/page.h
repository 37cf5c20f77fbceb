#pragma once

#include "host/http/exchange.h"

namespace tf::host {

// The answer to GET /. It holds nothing secret, and asks its user for a key if the server wants one.
http::Response web_page();

}  // namespace tf::host
