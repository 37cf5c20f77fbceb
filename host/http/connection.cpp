#include "host/http/connection.h"

#include <array>
#include <utility>

namespace tf::http {
namespace {

constexpr uint64_t kIdleMilliseconds = 120'000;
constexpr unsigned kKeepAliveSeconds = 60;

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

}  // namespace

Connection::Connection(Handler& handler, std::shared_ptr<Mailbox> mailbox)
    : handler_(handler), mailbox_(std::move(mailbox)) {}

void Connection::accept(uv_stream_t* listener, Handler& handler, std::shared_ptr<Mailbox> mailbox) {
  const std::shared_ptr<Connection> connection(new Connection(handler, std::move(mailbox)));
  connection->self_ = connection;
  uv_any_handle& socket = connection->socket_;
  if (listener->type == UV_TCP) {
    uv_tcp_init(listener->loop, &socket.tcp);
  } else {
    uv_pipe_init(listener->loop, &socket.pipe, 0);
  }
  socket.handle.data = connection.get();
  const auto on_read = [](uv_stream_t* stream, ssize_t count, const uv_buf_t* buffer) {
    owner(stream).on_read(count, buffer->base);
  };
  if (uv_accept(listener, &socket.stream) != 0 || uv_read_start(&socket.stream, lend_buffer, on_read) != 0) {
    return connection->close();
  }
  if (listener->type == UV_TCP) {
    uv_tcp_nodelay(&socket.tcp, 1);
    uv_tcp_keepalive(&socket.tcp, 1, kKeepAliveSeconds);
  }
  connection->extend_deadline();
}

// Reading goes on during an answer, because that is how a disconnect shows.
void Connection::on_read(ssize_t count, const char* bytes) {
  if (count == UV_EOF && !output_ended_) {
    input_ended_ = true;
    tell_exchange_of_disconnect();
    return read_request();
  }
  if (count < 0 || reader_.unread_bytes() > kMaxHeaderBytes + kMaxBodyBytes) return close();
  if (state_ == State::kLeaving) return;
  extend_deadline();
  reader_.append({bytes, static_cast<size_t>(count)});
  read_request();
}

void Connection::read_request() {
  // Waiting for the writes keeps a client that sends without reading from piling up answers.
  if (state_ != State::kReading || writes_in_flight_ > 0) return;
  try {
    if (auto request = reader_.next()) {
      dispatch(begin_exchange(std::move(*request)));
    } else if (input_ended_) {
      leave();
    } else if (reader_.take_continue()) {
      write("HTTP/1.1 100 Continue\r\n\r\n");
    }
  } catch (const StatusError& error) {
    begin_exchange({})->send(handler_.refusal(error));
  }
}

std::shared_ptr<Exchange> Connection::begin_exchange(Request request) {
  auto exchange = std::make_shared<Exchange>(std::move(request), self_, mailbox_);
  state_ = State::kAnswering;
  exchange_ = exchange;
  if (input_ended_) exchange->disconnect();
  return exchange;
}

void Connection::dispatch(std::shared_ptr<Exchange> exchange) {
  if (exchange->request().method != "POST") return handler_.handle(exchange);
  auto* work = new Work{{}, handler_, std::move(exchange)};
  work->request.data = work;
  uv_queue_work(
      socket_.handle.loop, &work->request,
      [](uv_work_t* request) {
        Work& job = *static_cast<Work*>(request->data);
        job.handler.handle(job.exchange);
      },
      [](uv_work_t* request, int) { delete static_cast<Work*>(request->data); });
}

void Connection::write(std::string bytes) {
  if (state_ == State::kClosed || bytes.empty()) return;
  auto* write = new Write{{}, std::move(bytes)};
  write->request.data = write;
  const uv_buf_t buffer = uv_buf_init(write->bytes.data(), write->bytes.size());
  const int failure = uv_write(&write->request, &socket_.stream, &buffer, 1, [](uv_write_t* request, int status) {
    const std::unique_ptr<Write> done(static_cast<Write*>(request->data));
    owner(request->handle).on_written(status);
  });
  if (failure != 0) {
    delete write;
    return close();
  }
  ++writes_in_flight_;
}

void Connection::on_written(int status) {
  --writes_in_flight_;
  if (status != 0) return close();
  extend_deadline();
  read_request();
}

void Connection::end_response(bool keep_alive) {
  if (state_ == State::kClosed) return;
  exchange_.reset();
  extend_deadline();
  if (!keep_alive) return leave();
  state_ = State::kReading;
  read_request();
}

// Closing over unread input would reset the connection and could cost the client our answer. So the output is
// ended, and input is discarded until the client ends it too.
void Connection::leave() {
  state_ = State::kLeaving;
  const int failure = uv_shutdown(&shutdown_, &socket_.stream, [](uv_shutdown_t* request, int status) {
    Connection& connection = owner(request->handle);
    connection.output_ended_ = true;
    if (status != 0 || connection.input_ended_) connection.close();
  });
  if (failure != 0) close();
}

void Connection::close() {
  if (std::exchange(state_, State::kClosed) == State::kClosed) return;
  tell_exchange_of_disconnect();
  uv_close(&socket_.handle, [](uv_handle_t* handle) { const auto last = std::move(owner(handle).self_); });
}

void Connection::close_if_idle() {
  if (state_ != State::kAnswering && uv_now(socket_.handle.loop) > deadline_) close();
}

void Connection::tell_exchange_of_disconnect() {
  if (const auto exchange = exchange_.lock()) exchange->disconnect();
}

void Connection::extend_deadline() { deadline_ = uv_now(socket_.handle.loop) + kIdleMilliseconds; }

}  // namespace tf::http
