#include "host/http/server.h"

#include <sys/resource.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <list>
#include <stdexcept>
#include <string>
#include <utility>

#include "core/util/log.h"
#include "core/util/memory.h"
#include "core/util/shared_bytes.h"
#include "host/http/connection.h"

namespace tf::http {
namespace {

constexpr uint64_t kTickMilliseconds = 100;
constexpr uint64_t kDrainTickMilliseconds = 10;
// With this many connections waiting to be told that there is no room, the rest wait in the kernel.
constexpr size_t kMostSurplus = 128;
// After a fault, health checks are given time to learn its cause, and then requests to be told of it.
constexpr double kFaultNoticeSeconds = 2;
constexpr double kFaultDrainSeconds = 5;

void check(int status) {
  if (status < 0) throw std::runtime_error(std::string("cannot start the HTTP server: ") + uv_strerror(status));
}

// Takes all the descriptors that this process may have, and returns how many of them connections may use. Cached
// pictures get half of what is left.
size_t share_descriptors(uint32_t connections) {
  constexpr rlim_t kForFiles = 64;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t usable = limit.rlim_max - std::min(kForFiles, limit.rlim_max / 2);
  const rlim_t sockets = std::min<rlim_t>(connections + kMostSurplus, usable - usable / 16);
  core::SharedBytes::keep_descriptors((usable - sockets) / 2);
  if (sockets < connections) {
    core::log_warning("this process may open {} files, too few for {} connections", limit.rlim_max, connections);
  }
  return sockets;
}

// libuv restores a signal's default action as its last watcher closes, and the signal would then kill a process that is
// on its way out. These watchers are on a loop that never runs or closes.
void catch_until_exit(int signal_number) {
  struct Keeper {
    Keeper() { check(uv_loop_init(&loop)); }
    uv_loop_t loop{};
    std::list<uv_signal_t> watchers;
  };
  static auto* const keeper = new Keeper;
  uv_signal_t& watcher = keeper->watchers.emplace_back();
  uv_signal_init(&keeper->loop, &watcher);
  check(uv_signal_start(
      &watcher, [](uv_signal_t*, int) {}, signal_number));
}

class Server {
 public:
  Server(std::vector<std::unique_ptr<Listener>> listeners, const Limits& limits, Handler& handler)
      : listeners_(std::move(listeners)),
        site_{&loop_, handler, limits},
        most_sockets_(share_descriptors(limits.connections)) {
    check(uv_loop_init(&loop_));
    loop_.data = this;
    site_.mailbox = std::make_shared<Mailbox>(&loop_);
    uv_timer_init(&loop_, &timer_);
  }

  ~Server() {
    site_.mailbox->close();
    close_listeners();
    for (uv_any_handle& handle : signals_) uv_close(&handle.handle, nullptr);
    uv_close(reinterpret_cast<uv_handle_t*>(&timer_), nullptr);
    for (Connection* connection : site_.connections) connection->close();
    uv_run(&loop_, UV_RUN_DEFAULT);  // until the handles are closed and the workers are done
    uv_loop_close(&loop_);
  }

  // `action` lasts until `run` returns.
  void on_signal(int signal_number, std::function<void()>& action) {
    uv_signal_t& watcher = signals_.emplace_back().signal;
    uv_signal_init(&loop_, &watcher);
    watcher.data = &action;
    const auto act = [](uv_signal_t* handle, int) { (*static_cast<std::function<void()>*>(handle->data))(); };
    check(uv_signal_start(&watcher, act, signal_number));
    catch_until_exit(signal_number);
  }

  void run() {
    for (const auto& listener : listeners_) {
      check(uv_poll_init(&loop_, &polls_.emplace_back().poll, listener->descriptor()));
      core::log_info("listening on {}", listener->url());
    }
    set_accepting(true);
    tick_every(kTickMilliseconds);
    uv_run(&loop_, UV_RUN_DEFAULT);
    if (!fault_.empty()) throw std::runtime_error(fault_);
  }

  void stop() { uv_stop(&loop_); }

  // A balancer can send a refused connection elsewhere, whatever the size of its request.
  void drain(double seconds) {
    if (std::exchange(site_.is_draining, true)) return stop();
    accept_all();
    close_listeners();
    drain_ends_at_ = now() + seconds;
    if (const auto count = busy_count(); count > 0) {
      core::log_info("draining: {} connections have up to {} s to finish", count, seconds);
    }
    tick_every(kDrainTickMilliseconds);
  }

 private:
  static Server& owner(const uv_loop_t* loop) { return *static_cast<Server*>(loop->data); }
  double now() const { return static_cast<double>(uv_now(&loop_)) / 1000; }
  ptrdiff_t busy_count() const { return std::ranges::count_if(site_.connections, &Connection::is_busy); }

  void set_accepting(bool accepting) {
    if (listeners_.empty() || std::exchange(is_accepting_, accepting) == accepting) return;
    const auto on_readable = [](uv_poll_t* poll, int, int) { owner(poll->loop).accept_all(); };
    for (uv_any_handle& handle : polls_) {
      accepting ? uv_poll_start(&handle.poll, UV_READABLE, on_readable) : uv_poll_stop(&handle.poll);
    }
  }

  bool has_room() const { return site_.surplus < kMostSurplus && site_.connections.size() < most_sockets_; }

  // Out of room or of descriptors, it pauses until the next tick.
  void accept_all() {
    for (const auto& listener : listeners_) {
      while (has_room()) {
        const Arrival arrival = listener->accept();
        if (arrival.descriptor < 0) break;
        if (!core::unless_out_of_memory([&] { Connection::adopt(site_, arrival); })) ::close(arrival.descriptor);
      }
      if (!has_room() || (errno != EAGAIN && errno != ECONNABORTED)) set_accepting(false);
    }
  }

  void close_listeners() {
    if (listeners_.empty()) return;
    for (uv_any_handle& handle : polls_) {
      if (handle.handle.type == UV_POLL) uv_close(&handle.handle, nullptr);
    }
    listeners_.clear();
  }

  void tick_every(uint64_t milliseconds) {
    uv_timer_start(
        &timer_, [](uv_timer_t* timer) { core::unless_out_of_memory([&] { owner(timer->loop).tick(); }); }, 0,
        milliseconds);
  }

  void tick() {
    set_accepting(true);
    for (Connection* connection : site_.connections) connection->tick();
    if (fault_.empty()) {
      fault_ = site_.handler.fault();
      fault_at_ = now();
      if (!fault_.empty()) core::log_error("the server can serve no more, and will exit: {}", fault_);
    } else if (!site_.is_draining && now() > fault_at_ + kFaultNoticeSeconds) {
      drain(kFaultDrainSeconds);
    }
    if (!site_.is_draining) return;
    const ptrdiff_t busy = busy_count();
    if (busy > 0 && now() < drain_ends_at_) return;
    if (busy > 0) core::log_warning("the drain's time is up, with {} connections unfinished", busy);
    stop();
  }

  uv_loop_t loop_{};
  std::vector<std::unique_ptr<Listener>> listeners_;
  Site site_;
  size_t most_sockets_;
  uv_timer_t timer_{};
  std::list<uv_any_handle> polls_;
  std::list<uv_any_handle> signals_;
  bool is_accepting_ = false;
  double drain_ends_at_ = 0;
  std::string fault_;
  double fault_at_ = 0;
};

}  // namespace

void serve(std::vector<std::unique_ptr<Listener>> listeners, const Limits& limits, Handler& handler,
           std::function<void()> hang_up) {
  std::signal(SIGPIPE, SIG_IGN);
  Server server(std::move(listeners), limits, handler);
  std::function<void()> stop = [&server] { server.stop(); };
  std::function<void()> drain = [&] { server.drain(limits.drain_seconds); };
  server.on_signal(SIGINT, stop);
  server.on_signal(SIGTERM, drain);
  server.on_signal(SIGHUP, hang_up);
  server.run();
}

}  // namespace tf::http
