#include "sdk/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>

namespace tf::sdk::cpu {
namespace {

constexpr size_t kMinRangeCost = size_t{1} << 16;
// A range is this part of a thread's share of what is left. So the first are long, and the threads end together.
constexpr size_t kRangesPerThread = 2;

// A round's loops follow each other faster than a thread falls asleep and wakes, so it watches for a moment first.
template <typename Condition>
void watch_briefly(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
  }
}

}  // namespace

struct ThreadPool::Loop {
  size_t count;
  size_t least;
  size_t parts;
  const std::function<void(Range)>& body;
  std::atomic<size_t> next = 0;

  void drain() noexcept {
    for (size_t begin = next; begin < count;) {
      const size_t end = std::min(count, begin + std::max(least, (count - begin) / parts));
      if (!next.compare_exchange_weak(begin, end)) continue;
      body({begin, end});
      begin = next;
    }
  }
};

ThreadPool::ThreadPool(uint32_t threads) {
  try {
    for (uint32_t i = 1; i < threads; ++i) workers_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    ++posts_;
  }
  posted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::split(size_t count, size_t item_cost, const std::function<void(Range)>& body) {
  if (count == 0) return;
  const size_t worthwhile = kMinRangeCost / std::max<size_t>(item_cost, 1) + 1;
  Loop loop{count, worthwhile, (workers_.size() + 1) * kRangesPerThread, body};
  if (workers_.empty() || worthwhile >= count) return body({0, count});

  std::unique_lock lock(mutex_);
  loop_ = &loop;
  ++posts_;
  lock.unlock();
  posted_.notify_all();
  loop.drain();

  // Only workers that joined in are waited for, so one that is slow to wake holds nobody up.
  const auto all_left = [this] { return workers_inside_ == 0; };
  watch_briefly(all_left);
  lock.lock();
  loop_ = nullptr;
  left_.wait(lock, all_left);
}

void ThreadPool::work() {
  uint64_t seen = 0;
  const auto news = [&] { return posts_ != seen; };
  while (true) {
    watch_briefly(news);
    std::unique_lock lock(mutex_);
    posted_.wait(lock, news);
    if (stopping_) return;
    seen = posts_;
    Loop* const loop = loop_;
    if (loop == nullptr) continue;
    ++workers_inside_;
    lock.unlock();
    loop->drain();
    lock.lock();
    if (--workers_inside_ == 0) left_.notify_one();
  }
}

}  // namespace tf::sdk::cpu
