#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/lanes/batcher.h"
#include "core/lanes/engine.h"
#include "core/lanes/request.h"

namespace tf::core {

// The model thread: it loads an Engine, drives a Batcher over it, and destroys it. Any thread may call the methods.
class Scheduler {
 public:
  using Loader = std::function<Engine()>;

  // Returns when `load` has, and throws what it throws.
  Scheduler(const Loader& load, const std::vector<int32_t>& eos_tokens);
  // Finishes every open request as cancelled.
  ~Scheduler();

  // The request has passed check_request.
  Ticket submit(Request request);
  EngineStatus status() const;

 private:
  void serve(const Engine& engine, const std::vector<int32_t>& eos_tokens);
  void publish(Generator& generator, const Batcher& batcher, bool with_counters);

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::unique_ptr<Stream>> inbox_;
  bool stopping_ = false;
  EngineStatus status_;
  std::thread thread_;
};

}  // namespace tf::core
