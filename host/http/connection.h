#pragma once

#include <uv.h>

#include <cstdint>
#include <memory>
#include <string>

#include "host/http/handler.h"
#include "host/http/request_reader.h"

namespace tf::http {

// One client's socket, answering one request at a time. It owns itself until it is closed, and is used on the
// loop's thread only.
class Connection {
 public:
  static void accept(uv_stream_t* listener, Handler& handler, std::shared_ptr<Mailbox> mailbox);

  void write(std::string bytes);
  void end_response(bool keep_alive);

  void close();
  void close_if_idle();

 private:
  enum class State : uint8_t { kReading, kAnswering, kLeaving, kClosed };

  Connection(Handler& handler, std::shared_ptr<Mailbox> mailbox);

  void on_read(ssize_t count, const char* bytes);
  void on_written(int status);
  void read_request();
  std::shared_ptr<Exchange> begin_exchange(Request request);
  void dispatch(std::shared_ptr<Exchange> exchange);
  void leave();
  void tell_exchange_of_disconnect();
  void extend_deadline();

  uv_any_handle socket_{};
  uv_shutdown_t shutdown_{};
  std::shared_ptr<Connection> self_;
  Handler& handler_;
  const std::shared_ptr<Mailbox> mailbox_;
  RequestReader reader_;
  std::weak_ptr<Exchange> exchange_;
  State state_ = State::kReading;
  uint64_t deadline_ = 0;  // in the loop's milliseconds; not kept to while answering
  size_t writes_in_flight_ = 0;
  bool input_ended_ = false;
  bool output_ended_ = false;
};

}  // namespace tf::http
