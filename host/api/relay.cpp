#include "host/api/relay.h"

#include <fmt/core.h>

#include <utility>

#include "host/api/errors.h"
#include "host/generation/request/overflow.h"

namespace tf::host {
namespace {

// Used on the loop's thread alone. The first failure ends the whole reply.
class Delivery {
 public:
  Delivery(std::shared_ptr<ReplyWriter> writer, size_t choices) : writer_(std::move(writer)), unfinished_(choices) {}

  void watch(std::vector<core::RequestHandle> handles) {
    handles_ = std::move(handles);
    if (unfinished_ == 0) cancel_rest();
  }

  void delta(size_t choice, const Delta& delta) {
    if (unfinished_ > 0) writer_->delta(choice, delta);
  }

  void finish(size_t choice, const Reply& reply) {
    if (unfinished_ == 0) return;
    const Outlet& outlet = writer_->outlet();
    if (reply.finish.reason == core::FinishReason::kFailed) {
      unfinished_ = 0;
      cancel_rest();
      if (!outlet.stream) {
        return outlet.exchange->send(error_response(outlet.exchange->request().path, 500, reply.finish.error));
      }
      writer_->fail(reply.finish.error, {});
    } else {
      writer_->finish(choice, reply);
      if (--unfinished_ > 0) return;
      writer_->close();
    }
    if (outlet.stream) outlet.exchange->close_events();
  }

 private:
  void cancel_rest() const {
    for (const core::RequestHandle& handle : handles_) handle.cancel();
  }

  std::shared_ptr<ReplyWriter> writer_;
  size_t unfinished_;
  std::vector<core::RequestHandle> handles_;
};

// A prompt's choices have consecutive seeds, so that each can be had again alone.
std::vector<PreparedRequest> prepare_choices(const Generator& generator, ApiCall& call,
                                             const core::IsCancelled& is_cancelled) {
  std::vector<PreparedRequest> choices;
  call.more_prompts.insert(call.more_prompts.begin(), std::exchange(call.request.prompt, RawText{}));
  for (Prompt& prompt : call.more_prompts) {
    GenerationRequest request = call.request;
    request.prompt = std::move(prompt);
    choices.push_back(generator.prepare(std::move(request), is_cancelled));
    for (uint32_t i = 1; i < call.choices; ++i)
      ++choices.emplace_back(PreparedRequest(choices.back())).lane.sampling.seed;
  }
  return choices;
}

}  // namespace

void relay(Generator& generator, ApiCall call, const std::shared_ptr<http::Exchange>& exchange,
           const core::IsCancelled& is_cancelled) {
  const auto writer = call.make_writer({exchange, call.stream, generator.name(), generator.model().tokenizer()});
  std::vector<PreparedRequest> choices;
  try {
    choices = prepare_choices(generator, call, is_cancelled);
  } catch (const core::InputError& error) {
    if (!call.stream || !call.streams_overflow || error.code() != kOverflowCode) throw;
    writer->open();
    writer->fail(word_error(exchange->request().path, error), error.code());
    return exchange->close_events();
  }
  exchange->note(fmt::format("model={} seed={}", generator.name(), choices.front().lane.sampling.seed));
  for (const PreparedRequest& prepared : choices) writer->expect(prepared.lane);
  if (writer->outlet().stream) writer->open();

  const auto delivery = std::make_shared<Delivery>(writer, choices.size());
  std::vector<core::RequestHandle> handles;
  for (size_t choice = 0; choice < choices.size(); ++choice) {
    ReplyCallbacks callbacks;
    callbacks.on_delta = [delivery, exchange, choice](Delta delta) {
      exchange->post([delivery, choice, delta = std::move(delta)] { delivery->delta(choice, delta); });
    };
    callbacks.on_done = [delivery, exchange, choice](Reply reply) {
      exchange->note(summarize(reply.finish));
      if (reply.finish.reason == core::FinishReason::kCancelled) return;
      exchange->post([delivery, choice, reply = std::move(reply)] { delivery->finish(choice, reply); });
    };
    handles.push_back(generator.start(std::move(choices[choice]), std::move(callbacks)));
  }
  exchange->post([delivery, handles] { delivery->watch(handles); });
  exchange->on_disconnect([handles] {
    for (const core::RequestHandle& handle : handles) handle.cancel();
  });
}

}  // namespace tf::host
