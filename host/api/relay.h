#pragma once

#include <memory>

#include "host/api/reply_writer.h"
#include "host/generation/generator.h"

namespace tf::host {

// Starts the job and carries its reply to the client, whose disconnect cancels it. The model thread only hands
// deltas over; they are written on the loop's.
void relay(Generator& generator, Job job, bool stream, const std::shared_ptr<ReplyWriter>& writer,
           const std::shared_ptr<http::Exchange>& exchange);

}  // namespace tf::host
