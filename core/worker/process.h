#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/util/call_board.h"
#include "core/util/task_thread.h"
#include "core/worker/channel.h"

namespace tf::core {

// Why a worker is no more.
struct WorkerEnd {
  enum class Kind : uint8_t { kCrash, kHang, kDevice, kKill, kStart };
  struct Call {
    uint64_t build = 0;
    std::string name;
  };

  Kind kind = Kind::kCrash;
  std::string what;              // "crashed (Aborted)"
  std::vector<Call> calls = {};  // those that may be to blame
};

// TF_WORKER_WRAPPER's words: a debugger, a profiler or an emulator to start workers under.
std::vector<std::string> worker_wrapper();

// This program again, as a worker. It outlives neither the object nor the thread that made it.
class WorkerProcess {
 public:
  // Throws std::system_error.
  WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  pid_t id() const { return id_; }
  Channel& channel() { return *channel_; }
  CallBoard& board() { return *board_; }

  // Never waits.
  void send(Subject subject, uint64_t id, std::shared_ptr<const wire::Packet> body);
  void send(Subject subject, uint64_t id, wire::Packet body);

  bool has_exited();
  bool is_being_debugged() const;
  // Waits for it to exit, and kills it if that takes too long. Its memory, on a GPU too, is then free.
  WorkerEnd reap(std::chrono::milliseconds patience);

 private:
  bool exits_within(std::chrono::milliseconds patience);

  std::shared_ptr<CallBoard> board_;
  std::unique_ptr<Channel> channel_;
  TaskThread sender_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

// The worker's side. Throws std::runtime_error if no server has started this process.
Descriptor attach_to_server();

}  // namespace tf::core
