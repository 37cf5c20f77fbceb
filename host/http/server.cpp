#include "host/http/server.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <uv.h>

#include <csignal>
#include <list>
#include <stdexcept>
#include <string>

#include "host/http/connection.h"
#include "host/http/mailbox.h"

namespace tf::http {
namespace {

constexpr uint64_t kSweepMilliseconds = 10'000;

void check(int status) {
  if (status < 0) throw std::runtime_error(std::string("cannot start the HTTP server: ") + uv_strerror(status));
}

class Server {
 public:
  explicit Server(Handler& handler) : handler_(handler) {
    check(uv_loop_init(&loop_));
    loop_.data = this;
    mailbox_ = std::make_shared<Mailbox>(&loop_);
  }

  ~Server() {
    mailbox_->close();
    for (uv_any_handle& handle : handles_) uv_close(&handle.handle, nullptr);
    for_each_connection(&Connection::close);
    uv_run(&loop_, UV_RUN_DEFAULT);  // until the handles are closed and the workers are done
    uv_loop_close(&loop_);
  }

  void listen(const Listener& listener) {
    uv_any_handle& socket = handles_.emplace_back();
    const int descriptor = fcntl(listener.descriptor(), F_DUPFD_CLOEXEC, 0);  // libuv closes the one it is given
    if (listener.is_tcp()) {
      uv_tcp_init(&loop_, &socket.tcp);
      check(uv_tcp_open(&socket.tcp, descriptor));
    } else {
      uv_pipe_init(&loop_, &socket.pipe, 0);
      check(uv_pipe_open(&socket.pipe, descriptor));
    }
    check(uv_listen(&socket.stream, SOMAXCONN, [](uv_stream_t* stream, int status) {
      const Server& server = *static_cast<Server*>(stream->loop->data);
      if (status == 0) Connection::accept(stream, server.handler_, server.mailbox_);
    }));
  }

  // `action` lasts until `run` returns.
  void on_signal(int signal_number, std::function<void()>& action) {
    uv_signal_t& watcher = handles_.emplace_back().signal;
    uv_signal_init(&loop_, &watcher);
    watcher.data = &action;
    const auto act = [](uv_signal_t* handle, int) { (*static_cast<std::function<void()>*>(handle->data))(); };
    check(uv_signal_start(&watcher, act, signal_number));
  }

  void stop() { uv_stop(&loop_); }

  void run() {
    uv_timer_t& timer = handles_.emplace_back().timer;
    uv_timer_init(&loop_, &timer);
    const auto sweep = [](uv_timer_t* handle) {
      static_cast<Server*>(handle->loop->data)->for_each_connection(&Connection::close_if_idle);
    };
    uv_timer_start(&timer, sweep, kSweepMilliseconds, kSweepMilliseconds);
    uv_run(&loop_, UV_RUN_DEFAULT);
  }

 private:
  // Connections are the only sockets on the loop that have an owner.
  void for_each_connection(void (Connection::*action)()) {
    const auto visit = [](uv_handle_t* handle, void* argument) {
      if (handle->data == nullptr || (handle->type != UV_TCP && handle->type != UV_NAMED_PIPE)) return;
      (static_cast<Connection*>(handle->data)->**static_cast<decltype(action)*>(argument))();
    };
    uv_walk(&loop_, visit, &action);
  }

  Handler& handler_;
  uv_loop_t loop_{};
  std::shared_ptr<Mailbox> mailbox_;
  std::list<uv_any_handle> handles_;
};

}  // namespace

void serve(const std::vector<std::unique_ptr<Listener>>& listeners, Handler& handler,
           const std::function<void()>& ready, std::function<void()> hang_up) {
  std::signal(SIGPIPE, SIG_IGN);
  Server server(handler);
  for (const auto& listener : listeners) server.listen(*listener);
  std::function<void()> stop = [&server] { server.stop(); };
  server.on_signal(SIGINT, stop);
  server.on_signal(SIGTERM, stop);
  server.on_signal(SIGHUP, hang_up);
  ready();
  server.run();
}

}  // namespace tf::http
