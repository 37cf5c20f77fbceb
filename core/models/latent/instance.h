#pragma once

#include <cstdint>
#include <optional>

#include "core/models/job_instance.h"
#include "core/models/latent/jobs.h"
#include "core/models/plan/latent_plan.h"

namespace tf::core {

// One instance of tf.latent/1, made, used and destroyed on one thread. Calls throw InputError for a job that the model
// cannot take or that was cancelled, and otherwise PluginError.
class LatentInstance : public JobInstance<LatentPlan, tf_latent> {
 public:
  LatentInstance(LatentPlan plan, std::optional<uint64_t> budget_bytes);

  const CallTotals& last_steps() const { return last_steps_; }

  // Each step takes a turn on the device.
  Encoded encode(const EncodeJob& job, const IsCancelled& is_cancelled);
  Picture decode(const Latent& latent, const IsCancelled& is_cancelled);
  // Takes a small picture there and back, and returns the results' bytes.
  std::string probe();

 private:
  tf_latent_measure measure(const tf_latent_job& job) const;

  CallTotals last_steps_;
};

}  // namespace tf::core
