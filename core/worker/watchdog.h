#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/models/options.h"
#include "core/worker/process.h"

namespace tf::core {

// Finds a worker's plugin call that takes too long, or that the worker has stopped altogether. It counts only the time
// that it has seen pass, so a machine that was suspended is not taken for hung; nor is a worker in a debugger.
class Watchdog {
 public:
  struct Situation {
    bool is_loading = false;
    std::optional<uint64_t> trial_build;  // the one that a reload is trying
    bool is_superseded = false;           // by another that waits to be tried
    bool is_also_serving = false;         // so that a call into it may be a lane's
  };
  struct Hang {
    WorkerEnd end;
    bool is_abandoned = false;  // the call was a rehearsal, and the worker serves on without its thread
  };

  Watchdog(WorkerProcess& worker, const ReloadOptions& options) : worker_(worker), options_(options) {}

  void hear_from_worker() { silent_seconds_ = 0; }
  // To be called often.
  std::optional<Hang> look(const Situation& situation);

 private:
  struct Seen {
    uint64_t count = 0;
    double seconds = 0;
  };

  double limit(const Callee& callee, const Situation& situation) const;

  WorkerProcess& worker_;
  const ReloadOptions options_;
  const bool is_wrapped_ = !worker_wrapper().empty();
  std::optional<double> looked_at_;
  double silent_seconds_ = 0;
  std::array<Seen, std::tuple_size_v<decltype(CallBoard::slots)>> seen_;
};

}  // namespace tf::core
