#pragma once

#include "host/bench/endpoint.h"
#include "host/bench/options.h"
#include "host/bench/row.h"

namespace tf::bench {

// Starts a fresh chat of about `length` tokens, then times the first token of each further turn. A turn sends back the
// last answer and adds a question, after a pause such as a person would make.
Row run_next_turn(const Endpoint& endpoint, const Options& options, int length);

}  // namespace tf::bench
