#pragma once

#include <uv.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "host/http/listener.h"
#include "host/http/request_reader.h"
#include "host/http/site.h"

namespace tf::http {

// One client's socket, answering one request at a time. It owns itself until it is closed, and is used on the
// loop's thread only.
class Connection {
 public:
  static void adopt(Site& site, Arrival arrival);

  void write(std::string bytes);
  // Written whenever the current answer has been silent for a while.
  void set_keep_alive(std::string bytes) { keep_alive_ = std::move(bytes); }
  void end_response(bool keep_alive);

  // A few times a second: sends a keep-alive, or gives up on the client.
  void tick();
  // Whether closing it now would lose a request or an answer.
  bool is_busy() const;
  void close();

 private:
  enum class State : uint8_t { kReading, kAnswering, kLeaving, kClosed };

  Connection(Site& site, Peer peer);

  void set_listening(bool listening);
  void on_read(ssize_t count, const char* bytes);
  void read_request();
  void await_body();
  std::optional<Response> screen(Request& head);
  void refuse(Request head, const Response& response);
  std::shared_ptr<Exchange> begin_exchange(Request request);
  void dispatch(std::shared_ptr<Exchange> exchange);

  void flush();
  void on_written(int status);
  void leave();
  void tell_exchange_of_disconnect();
  uint64_t now() const { return uv_now(site_.loop); }

  Site& site_;
  const Peer peer_;
  const bool is_surplus_;
  uv_any_handle socket_{};
  uv_shutdown_t shutdown_{};
  std::shared_ptr<Connection> self_;
  State state_ = State::kReading;
  uint64_t progress_at_ = now();  // in the loop's milliseconds

  RequestReader reader_;
  HeldBytes held_;
  bool is_listening_ = false;
  bool is_screened_ = false;
  bool is_fresh_ = true;  // no request has come yet
  bool input_ended_ = false;
  std::weak_ptr<Exchange> exchange_;

  std::string backlog_;  // waits for the write in flight
  std::string keep_alive_;
  size_t writes_in_flight_ = 0;
  double seconds_in_flight_ = 0;  // of the latest write
  uint64_t ticked_at_ = now();
  size_t unsent_at_tick_ = 0;
  bool output_ended_ = false;
};

}  // namespace tf::http
