#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "host/http/request.h"

namespace tf::http {

class Connection;
class Mailbox;

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::string extra_headers = {};  // whole lines, each ended by CRLF
};

// One request and the way back to its sender. The answer is either `send`, or `open_events`, any number of
// `send_event` and `close_events`; these may come from any thread, one at a time, and never block. Dropping an
// exchange that is not fully answered closes its connection.
class Exchange {
 public:
  Exchange(Request request, std::weak_ptr<Connection> connection, std::shared_ptr<Mailbox> mailbox);
  ~Exchange();

  const Request& request() const { return request_; }
  std::chrono::steady_clock::time_point arrival() const { return arrival_; }

  void send(const Response& response);

  void open_events();
  void send_event(std::string_view data);  // one line
  void close_events();

  // Runs a short task on the loop's thread.
  void post(std::function<void()> task);

  // Calls `hook` once the client has gone, at once if it already has.
  void on_disconnect(std::function<void()> hook);

 private:
  friend class Connection;
  enum class Then : uint8_t { kMore, kNextRequest, kClose };

  void disconnect();
  std::string head(int status, std::string_view content_type) const;
  void write(std::string bytes, Then then);
  Then ending() const { return request_.keep_alive ? Then::kNextRequest : Then::kClose; }

  const Request request_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  const std::weak_ptr<Connection> connection_;
  const std::shared_ptr<Mailbox> mailbox_;
  bool answered_ = false;

  std::mutex mutex_;  // guards the two below
  bool disconnected_ = false;
  std::function<void()> disconnect_hook_;
};

}  // namespace tf::http
