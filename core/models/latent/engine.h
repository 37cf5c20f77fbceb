#pragma once

#include <memory>

#include "core/models/job_runner.h"
#include "core/models/latent/instance.h"

namespace tf::core {

// A loaded VAE, on a thread of its own, which runs jobs in the order of asking. Any thread may call the methods.
class LatentEngine final : public Swappable {
 public:
  // Plans and loads. Throws InputError for a fault in the files or options.
  LatentEngine(const PluginRegistry& registry, const ModelOptions& options);

  LatentPlan plan() const { return jobs_->plan(); }
  std::string fault() const { return jobs_->fault(); }

  // These wait for their job, and throw what LatentInstance does. `is_cancelled` is asked before each step,
  // and `steps` is given their count and time.
  Encoded encode(const EncodeJob& job, const IsCancelled& is_cancelled = {}, CallTotals* steps = nullptr);
  Picture decode(const Latent& latent, const IsCancelled& is_cancelled = {}, CallTotals* steps = nullptr);

  PluginUse plugin_use() const override;
  std::shared_ptr<const Plugin> plugin() const override { return plan().plugin; }
  SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin, bool is_immediate) override;

 private:
  template <typename Job>
  auto run(CallTotals* steps, const Job& job);

  std::unique_ptr<JobRunner<LatentInstance, LatentPlan>> jobs_;
};

}  // namespace tf::core
