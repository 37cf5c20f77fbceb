#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/models/job_runner.h"
#include "core/models/vision/tower_instance.h"

namespace tf::core {

// A TowerInstance on a thread of its own, which runs jobs in the order of asking. Any thread may call the methods.
class Tower final : public Swappable {
 public:
  // Returns when the weights are loaded. Throws what TowerInstance does.
  Tower(const TowerPlan& plan, std::optional<uint64_t> budget_bytes);

  // These do not wait for a job.
  TowerPlan plan() const { return jobs_.plan(); }
  Measure measure(const tf_media& media) const;
  std::string fault() const { return jobs_.fault(); }

  // These wait for their job. `is_cancelled` is asked on the tower's thread, before each step.
  Encoding encode(const tf_media& media, const IsCancelled& is_cancelled);
  Embedding embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled);

  PluginUse plugin_use() const override;
  std::shared_ptr<const Plugin> plugin() const override { return plan().plugin; }
  SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin, bool is_immediate) override;

 private:
  JobRunner<TowerInstance, TowerPlan> jobs_;
};

}  // namespace tf::core
