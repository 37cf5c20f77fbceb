#pragma once

#include <memory>

#include "host/api/reply_writer.h"
#include "host/generation/generator.h"

namespace tf::host {

// Starts a request for each choice, and sends their replies to the client, whose disconnect cancels them. The
// supervisor's thread only hands deltas over; the loop thread writes them. Before anything is sent, it blocks and
// throws as Generator::prepare does, and refuses a request that would hold too much.
void relay(Generator& generator, ApiCall call, const std::shared_ptr<http::Exchange>& exchange,
           const core::IsCancelled& is_cancelled);

}  // namespace tf::host
