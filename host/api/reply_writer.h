#pragma once

#include <boost/json/value.hpp>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text/tokenizer.h"
#include "host/generation/reply/reply.h"
#include "host/generation/request/request.h"
#include "host/http/exchange.h"

namespace tf::host {

// Where a reply goes, and whose it is.
struct Outlet {
  std::shared_ptr<http::Exchange> exchange;
  bool stream = false;
  std::string model;
  core::Tokenizer tokenizer;
};

// Writes one reply in an API's dialect. It is told of each choice, then opened, then given each choice's deltas and
// its finish, and then closed. A whole reply is gathered from the same calls as a stream, so the two cannot differ.
class ReplyWriter {
 public:
  explicit ReplyWriter(Outlet outlet) : outlet_(std::move(outlet)) {}
  virtual ~ReplyWriter() = default;

  const Outlet& outlet() const { return outlet_; }
  // Whether it holds on to the reply's logprobs until it is closed.
  virtual bool keeps_logprobs() const { return !outlet_.stream; }

  virtual void expect(const core::LaneRequest& choice) = 0;
  // For a stream only.
  virtual void open() = 0;
  virtual void delta(size_t choice, const Delta& delta) = 0;
  virtual void finish(size_t choice, const Reply& reply) = 0;
  // Sends the whole reply, or a stream's last events.
  virtual void close() = 0;
  // In place of the rest of an open stream. Without a code, the fault is the server's.
  virtual void fail(const std::string& message, const std::string& code) = 0;

 protected:
  // Only in a stream. An empty name is left out.
  void send_event(std::string_view name, boost::json::object data) const;
  void send_whole(boost::json::object body) const;

 private:
  Outlet outlet_;
};

// What a dialect reads from a body.
struct ApiCall {
  GenerationRequest request;
  std::vector<Prompt> more_prompts = {};  // each with the request's other fields
  uint32_t choices = 1;                   // for each prompt
  bool stream = false;
  bool streams_overflow = false;  // its clients look for an overflow in the stream, not in a status
  std::function<std::shared_ptr<ReplyWriter>(Outlet)> make_writer = {};
};

std::string fresh_id(std::string_view prefix);
// For what is stored, and so must not be guessed.
std::string secret_id(std::string_view prefix);
// The double that is written as the float is: 0.95, not 0.949999988079071.
double widen(float value);
// Adds `tensorfold` and `speculative`.
void add_receipts(const core::Finish& finish, const core::Sampling& sampling, boost::json::object& body);

}  // namespace tf::host
