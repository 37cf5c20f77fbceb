#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/util/task_thread.h"
#include "core/vision/tower_instance.h"

namespace tf::core {

// A TowerInstance on a thread of its own, which runs jobs in the order of asking. Any thread may call the methods.
class Tower {
 public:
  // Returns when the weights are loaded. Throws what TowerInstance does.
  Tower(TowerPlan plan, std::optional<uint64_t> budget_bytes);
  ~Tower();

  // These do not wait for a job.
  TowerPlan plan() const;
  std::string id() const;
  Measure measure(const tf_media& media) const;
  uint64_t runs() const { return runs_; }

  // These wait for their job. `is_cancelled` is asked on the tower's thread, before each step.
  Encoding encode(const tf_media& media, const IsCancelled& is_cancelled);
  Embedding embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled);

  // Runs `task` on the tower's thread between two jobs, and waits for it. Instances are made and destroyed there.
  void between_jobs(const std::function<void()>& task) { thread_.call(task); }
  // From such a task only. Returns the instance that served until now, which nothing uses any more.
  std::unique_ptr<TowerInstance> exchange(std::unique_ptr<TowerInstance> next);

 private:
  mutable std::mutex mutex_;  // keeps `instance_` in place for other threads
  std::unique_ptr<TowerInstance> instance_;
  std::atomic<uint64_t> runs_ = 0;
  TaskThread thread_;
};

}  // namespace tf::core
