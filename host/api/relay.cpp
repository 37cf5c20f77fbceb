#include "host/api/relay.h"

#include <fmt/core.h>

#include <utility>

namespace tf::host {

void relay(Generator& generator, Job job, bool stream, const std::shared_ptr<ReplyWriter>& writer,
           const std::shared_ptr<http::Exchange>& exchange) {
  exchange->note(fmt::format("model={} seed={}", generator.name(), job.lane.sampling.seed));
  ReplyCallbacks callbacks;
  if (stream) {
    exchange->open_events();
    writer->open(*exchange);
    callbacks.on_delta = [writer, exchange](Delta delta) {
      exchange->post([writer, exchange, delta = std::move(delta)] { writer->delta(delta, *exchange); });
    };
  }
  callbacks.on_done = [writer, exchange, stream](Reply reply) {
    exchange->note(summarize(reply.finish));
    if (reply.finish.reason == core::FinishReason::kCancelled) return;
    exchange->post([writer, exchange, stream, reply = std::move(reply)] {
      if (stream) {
        writer->close(reply, *exchange);
        exchange->close_events();
      } else {
        writer->whole(reply, *exchange);
      }
    });
  };
  const core::Ticket ticket = generator.start(std::move(job), std::move(callbacks));
  exchange->on_disconnect([ticket] { ticket.cancel(); });
}

}  // namespace tf::host
