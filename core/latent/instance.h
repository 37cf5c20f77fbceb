#pragma once

#include <cstdint>
#include <optional>

#include "core/device/lease.h"
#include "core/lanes/generator.h"
#include "core/latent/jobs.h"
#include "core/latent/plan.h"
#include "core/media/cancel.h"

namespace tf::core {

// One instance of tf.latent/1, made, used and destroyed on one thread. Calls throw InputError for a job that the model
// cannot take or that was cancelled, and otherwise PluginError.
class LatentInstance {
 public:
  // `budget_bytes` is for Device::open.
  LatentInstance(LatentPlan plan, std::optional<uint64_t> budget_bytes);
  LatentInstance(const LatentInstance&) = delete;
  LatentInstance& operator=(const LatentInstance&) = delete;
  ~LatentInstance();

  const DeviceLease& lease() const { return lease_; }
  const CallTotals& last_steps() const { return last_steps_; }

  // Each step takes a turn on the device.
  Encoded encode(const EncodeJob& job, const IsCancelled& is_cancelled);
  Picture decode(const Latent& latent, const IsCancelled& is_cancelled);
  // Takes a small picture there and back.
  void warm_up();

 private:
  tf_latent_measure measure(const tf_latent_job& job) const;
  void run(const tf_latent_job& job, const tf_latent_output& output, const IsCancelled& is_cancelled);

  const LatentPlan plan_;
  const tf_latent& table_;
  DeviceLease lease_;
  tf_instance* instance_ = nullptr;
  CallTotals last_steps_;
};

}  // namespace tf::core
