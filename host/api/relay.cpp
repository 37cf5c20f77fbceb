#include "host/api/relay.h"

#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "core/util/memory.h"
#include "host/api/errors.h"
#include "host/api/reply_bounds.h"
#include "host/generation/request/overflow.h"

namespace tf::host {
namespace {

// A reply that has grown by less is never ended for what other requests hold.
constexpr size_t kSmallReplyBytes = size_t{32} << 20;

void cancel(const std::vector<core::RequestHandle>& handles) {
  for (const core::RequestHandle& handle : handles) handle.cancel();
}

// Used on the loop's thread alone. The first failure ends the whole reply.
class Delivery {
 public:
  Delivery(std::shared_ptr<ReplyWriter> writer, const ReplyShape& shape, size_t choices)
      : writer_(std::move(writer)), shape_(shape), unfinished_(choices) {}

  void watch(std::vector<core::RequestHandle> handles) {
    handles_ = std::move(handles);
    if (!writer_) cancel(handles_);
  }

  void delta(size_t choice, const Delta& delta) {
    write([&](const Outlet& outlet) {
      const size_t bytes = held_bytes(delta, shape_);
      outlet.exchange->held().add(bytes);
      if ((grown_bytes_ += bytes) > kSmallReplyBytes) outlet.exchange->held().check_room();
      writer_->delta(choice, delta);
    });
  }

  void finish(size_t choice, const Reply& reply) {
    write([&](const Outlet& outlet) {
      if (reply.finish.reason == core::FinishReason::kFailed) throw http::StatusError(500, reply.finish.error);
      writer_->finish(choice, reply);
      if (--unfinished_ > 0) return;
      writer_->close();
      if (outlet.stream) outlet.exchange->close_events();
      writer_.reset();
    });
  }

  void fail(const http::StatusError& error) {
    std::shared_ptr<ReplyWriter> writer = std::move(writer_);
    if (!writer) return;
    cancel(handles_);
    const std::shared_ptr<http::Exchange> exchange = writer->outlet().exchange;
    if (writer->outlet().stream) {
      writer->fail(error.what(), {});
      return exchange->close_events();
    }
    writer.reset();  // the error may need its memory
    exchange->send(error_response(exchange->request().path, error.status(), error.what()));
  }

 private:
  template <typename Step>
  void write(const Step& step) {
    try {
      if (writer_) step(writer_->outlet());
    } catch (const http::StatusError& error) {
      fail(error);
    } catch (const std::bad_alloc&) {
      fail(http::out_of_memory());
    }
  }

  std::shared_ptr<ReplyWriter> writer_;  // until the reply has ended
  ReplyShape shape_;
  size_t unfinished_;
  size_t grown_bytes_ = 0;
  std::vector<core::RequestHandle> handles_;
};

std::vector<PreparedRequest> prepare_prompts(const Generator& generator, ApiCall& call,
                                             const core::IsCancelled& is_cancelled) {
  std::vector<PreparedRequest> prompts;
  if (call.more_prompts.empty()) {
    prompts.push_back(generator.prepare(std::move(call.request), is_cancelled));
    return prompts;
  }
  prompts.push_back(generator.prepare(call.request, is_cancelled));
  for (Prompt& prompt : call.more_prompts) {
    prompts.push_back(generator.prepare_alike(prompts.front(), call.request, std::move(prompt), is_cancelled));
  }
  return prompts;
}

// A prompt's choices have consecutive seeds, so that each can be had again alone. All take their turns as one group.
std::vector<PreparedRequest> make_choices(std::vector<PreparedRequest> prompts, uint32_t count,
                                          const std::string& client) {
  static std::atomic<uint64_t> groups;
  const uint64_t group = ++groups;
  std::vector<PreparedRequest> choices;
  for (PreparedRequest& prompt : prompts) {
    prompt.lane.client = client;
    prompt.lane.group = group;
    choices.push_back(std::move(prompt));
    for (uint32_t i = 1; i < count; ++i) ++choices.emplace_back(PreparedRequest(choices.back())).lane.sampling.seed;
  }
  return choices;
}

ReplyCallbacks hand_over(const std::shared_ptr<Delivery>& delivery, const std::shared_ptr<http::Exchange>& exchange,
                         size_t choice) {
  ReplyCallbacks callbacks;
  callbacks.on_delta = [delivery, exchange, choice](Delta delta) {
    exchange->post([delivery, choice, delta = std::move(delta)] { delivery->delta(choice, delta); });
  };
  callbacks.on_done = [delivery, exchange, choice](Reply reply) {
    exchange->note(summarize(reply.finish));
    if (reply.finish.reason == core::FinishReason::kCancelled) return;
    exchange->post([delivery, choice, reply = std::move(reply)] { delivery->finish(choice, reply); });
  };
  return callbacks;
}

}  // namespace

void relay(Generator& generator, ApiCall call, const std::shared_ptr<http::Exchange>& exchange,
           const core::IsCancelled& is_cancelled) {
  auto writer = call.make_writer({exchange, call.stream, generator.name(), generator.model().tokenizer()});
  const ReplyShape shape{call.choices, call.request.max_tokens.has_value(), writer->keeps_logprobs()};
  std::vector<PreparedRequest> prompts;
  try {
    prompts = prepare_prompts(generator, call, is_cancelled);
  } catch (const core::InputError& error) {
    if (!call.stream || !call.streams_overflow || error.code() != kOverflowCode) throw;
    writer->open();
    writer->fail(word_error(exchange->request().path, error), error.code());
    return exchange->close_events();
  }
  bound_replies(prompts, shape, generator.model().context());
  exchange->held().add(held_bytes(prompts, shape));
  exchange->held().check_room();

  std::vector<PreparedRequest> choices = make_choices(std::move(prompts), call.choices, exchange->client());
  exchange->note(fmt::format("model={} seed={}", generator.name(), choices.front().lane.sampling.seed));
  for (const PreparedRequest& prepared : choices) writer->expect(prepared.lane);
  std::vector<core::RequestHandle> handles;
  ReplyWriter& opener = *writer;
  const auto delivery = std::make_shared<Delivery>(std::move(writer), shape, choices.size());

  // From here on a stream may be open, so a failure is the delivery's to tell.
  const bool has_started = core::unless_out_of_memory([&] {
    if (call.stream) opener.open();
    handles = generator.start(std::move(choices), [&](size_t choice) { return hand_over(delivery, exchange, choice); });
    exchange->post([delivery, handles] { delivery->watch(handles); });
    exchange->on_disconnect([handles] { cancel(handles); });
  });
  if (has_started) return;
  cancel(handles);
  core::unless_out_of_memory([&] { exchange->post([delivery] { delivery->fail(http::out_of_memory()); }); });
}

}  // namespace tf::host
