#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/serving/lanes/batcher.h"
#include "core/serving/lanes/engine.h"
#include "core/serving/request.h"
#include "core/util/task_thread.h"

namespace tf::core {

// The model thread: it loads an Engine, drives a Batcher over it, and destroys it. Any thread may call the methods.
class Scheduler {
 public:
  using Loader = std::function<Engine()>;

  // The model thread and what lives on it. Only that thread's tasks touch the engine and the batcher.
  struct Stage {
    Stage() = default;
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    ~Stage();

    std::unique_ptr<TaskThread> thread = std::make_unique<TaskThread>();
    std::unique_ptr<Engine> engine;
    std::unique_ptr<Batcher> batcher;
  };

  // Runs `load` on the model thread, waits for it, and throws what it throws. `after_step` runs on that thread
  // once a step's callbacks have, and must be quick.
  Scheduler(const Loader& load, const std::vector<int32_t>& eos_tokens, std::function<void()> after_step = {});
  // Finishes every open request as cancelled.
  ~Scheduler();

  // The request has passed check_request.
  RequestHandle submit(LaneRequest request) { return submit(std::make_unique<Stream>(std::move(request))); }
  RequestHandle submit(std::unique_ptr<Stream> stream);
  EngineStatus status() const;

  // Pauses between two rounds, calls `change` on this thread, and resumes with the stage as `change` left it, even if
  // it throws. Requests queue meanwhile. Returns the seconds paused. One thread at a time may call it.
  double interrupt(const std::function<void(Stage&)>& change);
  // The first instance's DeviceLease::lineage, which later builds need to share its lanes.
  uint64_t lineage() const { return lineage_; }

 private:
  void start();
  // The model thread's loop, which runs until it is stopped or interrupted.
  void serve();
  void publish(LanguageInstance& instance, const Batcher& batcher, bool with_counters);

  const std::function<void()> after_step_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::unique_ptr<Stream>> inbox_;
  bool stopping_ = false;
  bool interrupted_ = false;
  EngineStatus status_;
  uint64_t lineage_ = 0;
  Stage stage_;
};

}  // namespace tf::core
