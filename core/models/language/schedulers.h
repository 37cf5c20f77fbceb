#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "core/models/plan/model_plan.h"
#include "core/serving/lanes/scheduler.h"

namespace tf::core {

// Adds the counts that only ever grow.
void add_totals(EngineStatus& to, const EngineStatus& from);

void wait_until_idle(const Scheduler& scheduler, const std::stop_token& stop);

// A small instance of an older build, in which the replies that it began end.
struct Annex {
  ModelPlan plan;
  std::unique_ptr<Scheduler> scheduler;
};

// A model's main scheduler, which takes all new requests, and its annexes. Any thread may call the methods.
class Schedulers {
 public:
  // As Scheduler's.
  Schedulers(const Scheduler::Loader& load, std::vector<int32_t> eos_tokens, std::function<void()> after_step);

  Scheduler& main() { return main_; }
  // A swap finds all of them submitted, or none.
  void submit(std::vector<std::unique_ptr<Stream>> streams);
  // Of them all.
  EngineStatus status() const;

  // New requests wait from `hold` to `release`.
  void hold();
  void release();

  // With room for that many streams, which have that many tokens so far. Throws PluginError.
  std::unique_ptr<Annex> open_annex(const ModelPlan& plan, uint32_t streams, uint64_t tokens) const;
  // The annex is unloaded when the streams have ended.
  void finish_in(std::unique_ptr<Annex> annex, std::vector<std::unique_ptr<Stream>> streams);

 private:
  struct Occupied {
    std::unique_ptr<Annex> annex;  // null once it is being unloaded
    bool is_unloaded = false;
    std::jthread closer = {};
  };

  void close_when_idle(Occupied& occupied, const std::stop_token& stop);

  const std::vector<int32_t> eos_tokens_;
  const std::function<void()> after_step_;
  Scheduler main_;
  mutable std::mutex mutex_;
  bool is_holding_ = false;
  std::vector<std::unique_ptr<Stream>> held_;
  EngineStatus closed_totals_;
  std::list<Occupied> annexes_;
};

}  // namespace tf::core
