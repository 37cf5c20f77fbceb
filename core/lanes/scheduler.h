#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/lanes/batcher.h"
#include "core/lanes/engine.h"
#include "core/lanes/request.h"
#include "core/util/task_thread.h"

namespace tf::core {

// The model thread: it loads an Engine, drives a Batcher over it, and destroys it. Any thread may call the methods.
class Scheduler {
 public:
  using Loader = std::function<Engine()>;

  // The engine and the batcher are touched only by tasks of the thread.
  struct Stage {
    Stage() = default;
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    ~Stage();

    std::unique_ptr<TaskThread> thread = std::make_unique<TaskThread>();
    std::unique_ptr<Engine> engine;
    std::unique_ptr<Batcher> batcher;
  };

  // Returns when `load` has, and throws what it throws.
  Scheduler(const Loader& load, const std::vector<int32_t>& eos_tokens);
  // Finishes every open request as cancelled.
  ~Scheduler();

  // The request has passed check_request.
  Ticket submit(Request request);
  EngineStatus status() const;

  // Stops at the edge of a round, calls `change` on this thread, and goes on with the stage as it is left, also if that
  // throws. Requests queue meanwhile. Returns the seconds that it stood still. One thread at a time may call it.
  double interrupt(const std::function<void(Stage&)>& change);
  // Of the first generator's lease.
  uint64_t lineage() const { return lineage_; }

 private:
  void start();
  // Until it is stopped or interrupted.
  void serve();
  void publish(Generator& generator, const Batcher& batcher, bool with_counters);

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::unique_ptr<Stream>> inbox_;
  bool stopping_ = false;
  bool interrupted_ = false;
  EngineStatus status_;
  uint64_t lineage_ = 0;
  Stage stage_;
};

}  // namespace tf::core
