#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "core/models/job_runner.h"
#include "core/models/latent/instance.h"

namespace tf::core {

// A loaded VAE, on a thread of its own, which runs jobs in the order of asking. Any thread may call the methods.
class LatentModel final : public Swappable {
 public:
  // Plans and loads. Throws InputError for a fault in the files or options.
  LatentModel(const PluginRegistry& registry, const ModelOptions& options);

  const std::string& name() const { return name_; }
  const std::optional<FetchOptions>& fetching() const { return fetching_; }
  LatentPlan plan() const { return jobs_->plan(); }
  std::string fault() const { return jobs_->fault(); }
  uint64_t encodes() const { return encodes_; }
  uint64_t decodes() const { return decodes_; }
  // Of all finished jobs.
  CallTotals steps() const { return {steps_, step_seconds_}; }

  // These wait for their job, and throw what LatentInstance does. `is_cancelled` is asked before each step.
  Encoded encode(const EncodeJob& job, const IsCancelled& is_cancelled = {});
  Picture decode(const Latent& latent, const IsCancelled& is_cancelled = {});

  PluginUse plugin_use() const override;
  std::shared_ptr<const Plugin> plugin() const override { return plan().plugin; }
  SwapOutcome swap_to(std::shared_ptr<const Plugin> plugin) override;

 private:
  template <typename Job>
  auto run(std::atomic<uint64_t>& count, const Job& job);

  std::string name_;
  std::optional<FetchOptions> fetching_;
  std::unique_ptr<JobRunner<LatentInstance, LatentPlan>> jobs_;
  std::atomic<uint64_t> encodes_ = 0;
  std::atomic<uint64_t> decodes_ = 0;
  std::atomic<uint64_t> steps_ = 0;
  std::atomic<double> step_seconds_ = 0;
};

}  // namespace tf::core
