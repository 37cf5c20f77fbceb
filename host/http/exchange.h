#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "host/http/held_bytes.h"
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

// How an exchange went.
struct Outcome {
  int status = 0;  // 0 if none was sent
  bool is_whole = false;
  double seconds = 0;
  std::string notes;  // each after a space
};

// One request and the way back to its sender. The answer is either `send`, or `open_events`, any number of
// `send_event` and `close_events`; these may come from any thread, one at a time, and never block. Dropping an
// exchange that is not fully answered closes its connection.
class Exchange {
 public:
  using EndHook = std::function<void(const Request&, const Outcome&)>;

  Exchange(Request request, std::weak_ptr<Connection> connection, std::shared_ptr<Mailbox> mailbox,
           HeldBytes::Total held_bytes);
  ~Exchange();

  const Request& request() const { return request_; }
  std::chrono::steady_clock::time_point arrival() const { return arrival_; }
  bool is_answered() const { return answered_; }
  bool is_abandoned() const { return disconnected_; }
  // Who is asking, as the handler has told: the same for all of a client's requests.
  const std::string& client() const { return client_; }
  // Its share of the memory that all requests hold, which starts as its body. For one thread at a time.
  HeldBytes& held() { return held_; }

  // Replaces a compressed body by what it unpacks to. Returns false, and changes nothing, if that is more than
  // `most_bytes`. For the handler's thread, before it reads the body. Throws StatusError.
  bool unpack_body(size_t most_bytes);
  // Leaves the request without one. Its bytes still count as held, for what is made of it.
  std::string take_body() { return std::exchange(request_.body, {}); }

  void send(const Response& response);

  // `keep_alive` is sent whenever the stream has been silent for some seconds.
  void open_events(const std::string& keep_alive = ": keep-alive\n\n");
  void send_event(std::string_view data);  // one line
  void send_event(std::string_view name, std::string_view data);
  void close_events();

  // Runs a short task on the loop's thread. If an allocation fails in it, the connection is closed.
  void post(std::function<void()> task);

  // Calls `hook` once the client has gone, at once if it already has.
  void on_disconnect(std::function<void()> hook);

  // For the outcome, from any thread.
  void note(std::string_view text);

  // These only before the request is handled. The hook runs as the exchange is destroyed, on any thread, and perhaps
  // after the server has ended.
  void add_headers(std::string_view lines) { headers_ += lines; }
  void set_client(std::string client) { client_ = std::move(client); }
  void on_end(EndHook hook) { end_hook_ = std::move(hook); }

 private:
  friend class Connection;
  enum class Then : uint8_t { kMore, kNextRequest, kClose };

  void disconnect();
  std::string head(int status, std::string_view content_type);
  std::string framed(std::string bytes) const;
  void write(std::string bytes, Then then);
  Then ending() const { return request_.keep_alive ? Then::kNextRequest : Then::kClose; }

  Request request_;
  HeldBytes held_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  const std::weak_ptr<Connection> connection_;
  const std::shared_ptr<Mailbox> mailbox_;
  std::string client_;
  std::string headers_;
  EndHook end_hook_;
  int status_ = 0;
  std::atomic<bool> answered_ = false;
  std::atomic<bool> disconnected_ = false;  // set with the mutex held

  std::mutex mutex_;  // guards all below
  std::function<void()> disconnect_hook_;
  std::string notes_;
};

}  // namespace tf::http
