#pragma once

#include "host/bench/endpoint.h"
#include "host/bench/options.h"
#include "host/bench/row.h"

namespace tf::bench {

// Times the first token after fresh random prompts of `length` tokens. Where the server has /tokenize they go as ids
// and have exactly that length; elsewhere they go as text of about that length. Rates use the server's own count.
Row run_cold(const Endpoint& endpoint, const Options& options, int length);

}  // namespace tf::bench
