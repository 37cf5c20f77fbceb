#pragma once

#include <memory>

#include "host/api/reply_writer.h"
#include "host/generation/generator.h"

namespace tf::host {

// Starts a job for each choice, and carries their replies to the client, whose disconnect cancels them. The model
// thread only hands deltas over; they are written on the loop's. Blocks and throws as Generator::prepare does, before
// anything is sent.
void relay(Generator& generator, ApiCall call, const std::shared_ptr<http::Exchange>& exchange,
           const core::IsCancelled& is_cancelled);

}  // namespace tf::host
