#include "host/http/connection.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/util/ascii.h"
#include "core/util/memory.h"

namespace tf::http {
namespace {

constexpr unsigned kTcpKeepAliveSeconds = 60;
constexpr double kKeepAliveSeconds = 10;
// For a new client's request when the server is full or draining, and for a reader that has fallen behind.
constexpr double kGraceSeconds = 2;
// Between ticks that are further apart the loop itself was held up, which is not a reader's fault.
constexpr double kLongestTickSeconds = 0.25;

struct Write {
  uv_write_t request;
  std::string bytes;
};

struct Work {
  uv_work_t request;
  Handler& handler;
  std::shared_ptr<Exchange> exchange;
};

// Reads are consumed before the next begins, so all of a loop's connections share one buffer.
void lend_buffer(uv_handle_t*, size_t, uv_buf_t* buffer) {
  thread_local std::array<char, 65536> bytes;
  *buffer = uv_buf_init(bytes.data(), bytes.size());
}

template <typename Handle>
Connection& owner(Handle* handle) {
  return *static_cast<Connection*>(handle->data);
}

// Nothing may be thrown through libuv.
template <typename Event>
void handle_or_close(Connection& connection, const Event& event) {
  if (!core::unless_out_of_memory(event)) connection.close();
}

double seconds(uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

}  // namespace

Connection::Connection(Site& site, Peer peer)
    : site_(site),
      peer_(std::move(peer)),
      is_surplus_(site.connections.size() - site.surplus >= site.limits.connections),
      held_(site.held_bytes) {}

void Connection::adopt(Site& site, Arrival arrival) {
  const std::shared_ptr<Connection> connection(new Connection(site, std::move(arrival.peer)));
  site.connections.insert(connection.get());
  connection->self_ = connection;
  if (connection->is_surplus_) ++site.surplus;
  uv_any_handle& socket = connection->socket_;
  const bool is_tcp = connection->peer_.is_tcp();
  is_tcp ? uv_tcp_init(site.loop, &socket.tcp) : uv_pipe_init(site.loop, &socket.pipe, 0);
  socket.handle.data = connection.get();
  if ((is_tcp ? uv_tcp_open(&socket.tcp, arrival.descriptor) : uv_pipe_open(&socket.pipe, arrival.descriptor)) != 0) {
    ::close(arrival.descriptor);
    return connection->close();
  }
  if (is_tcp) {
    uv_tcp_nodelay(&socket.tcp, 1);
    uv_tcp_keepalive(&socket.tcp, 1, kTcpKeepAliveSeconds);
  }
  connection->set_listening(true);
}

void Connection::set_listening(bool listening) {
  if (input_ended_ || std::exchange(is_listening_, listening) == listening) return;
  const auto on_read = [](uv_stream_t* stream, ssize_t count, const uv_buf_t* buffer) {
    handle_or_close(owner(stream), [&] { owner(stream).on_read(count, buffer->base); });
  };
  if ((listening ? uv_read_start(&socket_.stream, lend_buffer, on_read) : uv_read_stop(&socket_.stream)) != 0) close();
}

// Reading goes on during an answer, because that is how a disconnect shows, until further requests pile up.
void Connection::on_read(ssize_t count, const char* bytes) {
  if (count == UV_EOF && !output_ended_) {
    input_ended_ = true;
    tell_exchange_of_disconnect();
    return read_request();
  }
  if (count < 0) return close();
  if (state_ == State::kLeaving) return;
  const bool had_begun = reader_.has_begun();
  reader_.append({bytes, static_cast<size_t>(count)});
  if (state_ != State::kReading || writes_in_flight_ > 0)
    return set_listening(reader_.unread_bytes() <= kMaxHeaderBytes);
  read_request();
  // A head must be whole within one idle time, however it trickles.
  if (reader_.has_head() || (!had_begun && reader_.has_begun())) progress_at_ = now();
}

void Connection::read_request() {
  // Waiting for the writes keeps a client that sends without reading from piling up answers.
  if (state_ != State::kReading || writes_in_flight_ > 0) return;
  try {
    if (auto request = reader_.next()) {
      held_.set(0);
      const std::optional<Response> refusal = std::exchange(is_screened_, false) ? std::nullopt : screen(*request);
      auto exchange = begin_exchange(std::move(*request));
      return refusal ? exchange->send(*refusal) : dispatch(std::move(exchange));
    }
    if (input_ended_) return leave();
    set_listening(true);
    if (reader_.has_head()) await_body();
  } catch (const StatusError& error) {
    refuse(reader_.head(), site_.handler.refusal(reader_.head(), error));
  } catch (const std::bad_alloc&) {
    if (state_ != State::kReading) throw;
    refuse(reader_.head(), site_.handler.refusal(reader_.head(), out_of_memory()));
  }
}

void Connection::await_body() {
  if (!std::exchange(is_screened_, true)) {
    Request head = reader_.head();
    if (const auto refusal = screen(head)) return refuse(std::move(head), *refusal);
    if (core::lower_ascii(head.header("expect")) == "100-continue") write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  held_.set(reader_.body_bytes());
  held_.check_room();
}

// A client that connected before a drain could not know of it, so its first request is served.
std::optional<Response> Connection::screen(Request& head) {
  head.peer = peer_;
  if (is_surplus_ || site_.is_draining) head.keep_alive = false;
  if (is_surplus_) {
    return site_.handler.refusal(head, {503, "the server has its most connections, " +
                                                 std::to_string(site_.limits.connections) + " (--max-connections)"});
  }
  if (site_.is_draining && !is_fresh_) return site_.handler.refusal(head, {503, "the server is shutting down"});
  return site_.handler.screen(head);
}

// The rest of the request is left unread, so no other can follow it.
void Connection::refuse(Request head, const Response& response) {
  reader_.clear();
  held_.set(0);
  head.keep_alive = false;
  begin_exchange(std::move(head))->send(response);
}

std::shared_ptr<Exchange> Connection::begin_exchange(Request request) {
  request.peer = peer_;
  auto exchange = std::make_shared<Exchange>(std::move(request), self_, site_.mailbox, site_.held_bytes);
  state_ = State::kAnswering;
  is_fresh_ = false;
  exchange_ = exchange;
  if (input_ended_) exchange->disconnect();
  site_.handler.observe(*exchange);
  return exchange;
}

void Connection::dispatch(std::shared_ptr<Exchange> exchange) {
  if (exchange->request().method != "POST") return site_.handler.handle(exchange);
  auto* work = new Work{{}, site_.handler, std::move(exchange)};
  work->request.data = work;
  uv_queue_work(
      site_.loop, &work->request,
      [](uv_work_t* request) {
        Work& job = *static_cast<Work*>(request->data);
        core::unless_out_of_memory([&] { job.handler.handle(job.exchange); });
      },
      [](uv_work_t* request, int) { delete static_cast<Work*>(request->data); });
}

void Connection::write(std::string bytes) {
  if (state_ == State::kClosed || bytes.empty()) return;
  if (writes_in_flight_ > 0) {
    backlog_ += bytes;
    return;
  }
  progress_at_ = now();
  backlog_ = std::move(bytes);
  flush();
}

void Connection::flush() {
  if (backlog_.empty()) return;
  auto* write = new Write{{}, std::exchange(backlog_, {})};
  write->request.data = write;
  const uv_buf_t buffer = uv_buf_init(write->bytes.data(), write->bytes.size());
  const int failure = uv_write(&write->request, &socket_.stream, &buffer, 1, [](uv_write_t* request, int status) {
    const std::unique_ptr<Write> done(static_cast<Write*>(request->data));
    handle_or_close(owner(request->handle), [&] { owner(request->handle).on_written(status); });
  });
  if (failure != 0) {
    delete write;
    return close();
  }
  ++writes_in_flight_;
  seconds_in_flight_ = 0;
}

void Connection::on_written(int status) {
  --writes_in_flight_;
  if (status != 0 || state_ == State::kClosed) return close();
  progress_at_ = now();
  flush();
  read_request();
}

void Connection::end_response(bool keep_alive) {
  if (state_ == State::kClosed) return;
  exchange_.reset();
  keep_alive_.clear();
  progress_at_ = now();
  if (!keep_alive) return leave();
  state_ = State::kReading;
  read_request();
}

// Closing over unread input would reset the connection and could cost the client our answer. So the output is
// ended, and input is discarded until the client ends it too.
void Connection::leave() {
  state_ = State::kLeaving;
  set_listening(true);
  flush();
  if (state_ == State::kClosed) return;
  const int failure = uv_shutdown(&shutdown_, &socket_.stream, [](uv_shutdown_t* request, int status) {
    Connection& connection = owner(request->handle);
    connection.output_ended_ = true;
    if (status != 0 || connection.input_ended_) connection.close();
  });
  if (failure != 0) close();
}

void Connection::tick() {
  if (state_ == State::kClosed) return;
  seconds_in_flight_ += std::min(seconds(now() - std::exchange(ticked_at_, now())), kLongestTickSeconds);
  const size_t unsent = uv_stream_get_write_queue_size(&socket_.stream);
  if (std::exchange(unsent_at_tick_, unsent) > unsent) progress_at_ = now();
  const double quiet = seconds(now() - progress_at_);
  const double idle_seconds = site_.limits.idle_seconds;
  if (state_ == State::kAnswering && writes_in_flight_ == 0) {
    if (quiet > std::min(kKeepAliveSeconds, idle_seconds / 4)) write(keep_alive_);
    return;
  }
  // The grace is for a quick reader, whose backlog is large only because a large piece has just come.
  const bool is_behind = backlog_.size() > kMaxBacklogBytes && seconds_in_flight_ > kGraceSeconds;
  if (!is_behind && quiet <= (is_surplus_ ? kGraceSeconds : idle_seconds)) return;
  if (const auto exchange = exchange_.lock()) exchange->note("cut=slow_reader");
  close();
}

bool Connection::is_busy() const {
  if (state_ == State::kClosed) return false;
  if (state_ == State::kAnswering || writes_in_flight_ > 0) return true;
  return state_ == State::kReading &&
         (reader_.has_begun() || (is_fresh_ && seconds(now() - progress_at_) < kGraceSeconds));
}

void Connection::close() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  tell_exchange_of_disconnect();
  uv_close(&socket_.handle, [](uv_handle_t* handle) {
    const auto last = std::move(owner(handle).self_);
    last->site_.connections.erase(last.get());
    if (last->is_surplus_) --last->site_.surplus;
  });
}

void Connection::tell_exchange_of_disconnect() {
  if (const auto exchange = exchange_.lock()) exchange->disconnect();
}

}  // namespace tf::http
