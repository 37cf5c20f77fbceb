#include "core/serving/lanes/scheduler.h"

#include <chrono>
#include <utility>

#include "core/util/log.h"
#include "core/util/memory.h"

namespace tf::core {
namespace {

// Reading the plugin's counters may cost a copy from the device, so it is not done every round.
constexpr std::chrono::seconds kCounterPeriod(1);
// A client that sends one request after another should not find idle work in its way.
constexpr std::chrono::milliseconds kPauseBeforeIdleWork(20);

void deliver(const Stream& stream) {
  try {
    if (stream.finish.reason == FinishReason::kFailed) log_error("a request failed: {}", stream.finish.error);
    if (stream.request.on_finish) stream.request.on_finish(stream.finish);
  } catch (const std::exception& error) {
    log_error("a reply could not be delivered: {}", error.what());
  }
}

}  // namespace

Scheduler::Stage::~Stage() {
  thread->call([this] {
    batcher.reset();
    engine.reset();
  });
}

Scheduler::Scheduler(const Loader& load, const std::vector<int32_t>& eos_tokens, std::function<void()> after_step)
    : after_step_(std::move(after_step)) {
  stage_.thread->call([&] {
    stage_.engine = std::make_unique<Engine>(load());
    const Engine& engine = *stage_.engine;
    engine.instance->read_counters(status_.counters);
    lineage_ = engine.instance->lease().lineage();
    stage_.batcher = std::make_unique<Batcher>(*engine.instance, eos_tokens, engine.drafter.get(), engine.cache.get());
  });
  start();
}

Scheduler::~Scheduler() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_one();
}

RequestHandle Scheduler::submit(std::unique_ptr<Stream> stream) {
  RequestHandle handle(stream->cancelled);
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(stream));
  ++status_.queued;
  wake_.notify_one();
  return handle;
}

EngineStatus Scheduler::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

double Scheduler::interrupt(const std::function<void(Stage&)>& change) {
  {
    const std::lock_guard lock(mutex_);
    interrupted_ = true;
  }
  wake_.notify_one();
  const double stopped_at = stage_.thread->call(steady_seconds);
  try {
    change(stage_);
  } catch (...) {
    start();
    throw;
  }
  start();
  return steady_seconds() - stopped_at;
}

void Scheduler::start() {
  const std::lock_guard lock(mutex_);
  interrupted_ = false;
  stage_.thread->post([this] { retry_while_out_of_memory([this] { serve(); }); });
}

void Scheduler::serve() {
  LanguageInstance& instance = *stage_.engine->instance;
  Batcher& batcher = *stage_.batcher;
  auto busy_at = Stream::Clock::now();
  auto counted_at = Stream::Clock::now();
  while (true) {
    // First, since an interruption may have ended streams too.
    const auto now = Stream::Clock::now();
    const bool with_counters = batcher.has_finished() || now - counted_at > kCounterPeriod;
    if (with_counters) counted_at = now;
    publish(instance, batcher, with_counters);
    for (const auto& stream : batcher.take_finished()) deliver(*stream);
    if (after_step_) after_step_();

    bool stopping = false;
    {
      std::unique_lock lock(mutex_);
      const auto has_work = [&] { return stopping_ || interrupted_ || !inbox_.empty() || !batcher.idle(); };
      if (batcher.has_idle_work()) {
        wake_.wait_until(lock, busy_at + kPauseBeforeIdleWork, has_work);
      } else {
        wake_.wait(lock, has_work);
      }
      for (; !inbox_.empty(); inbox_.pop_front()) batcher.add(std::move(inbox_.front()));
      if (interrupted_ || (stopping_ && batcher.idle())) return;
      stopping = stopping_;
    }
    if (stopping) {
      batcher.end_all(FinishReason::kCancelled);
    } else if (batcher.idle()) {
      batcher.do_idle_work();
    } else {
      batcher.step();
      busy_at = Stream::Clock::now();
    }
  }
}

void Scheduler::publish(LanguageInstance& instance, const Batcher& batcher, bool with_counters) {
  std::map<std::string, double> counters;
  if (with_counters) instance.read_counters(counters);
  const std::lock_guard lock(mutex_);
  batcher.report(status_);
  status_.queued += static_cast<uint32_t>(inbox_.size());
  if (!counters.empty()) status_.counters = std::move(counters);
}

}  // namespace tf::core
