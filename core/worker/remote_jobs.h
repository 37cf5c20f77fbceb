// The worker's towers and VAEs, as the server reaches them. The supervisor outlives them, and any thread may call them.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "core/models/latent/jobs.h"
#include "core/models/vision/tower_jobs.h"
#include "core/util/wire.h"

namespace tf::core {

class Supervisor;

// An embedding model's tower, or a language model's.
class RemoteTower final : public TowerJobs {
 public:
  RemoteTower(Supervisor& supervisor, uint32_t model) : supervisor_(supervisor), model_(model) {}

  TowerSummary plan() const override;
  std::string id() const override { return plan().id; }
  std::string fault() const override;
  uint64_t runs() const override { return runs_; }
  Measure measure(const tf_media& media) const override;
  Encoding encode(const tf_media& media, const IsCancelled& is_cancelled) override;
  Embedding embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) override;

 private:
  Supervisor& supervisor_;
  const uint32_t model_;
  std::atomic<uint64_t> runs_ = 0;
};

// As LatentEngine.
class LatentModel {
 public:
  LatentModel(Supervisor& supervisor, uint32_t model) : supervisor_(supervisor), model_(model) {}

  std::string name() const { return plan().name; }
  const std::optional<FetchOptions>& fetching() const;
  LatentSummary plan() const;
  std::string fault() const;
  // Of all finished jobs.
  uint64_t encodes() const { return encodes_; }
  uint64_t decodes() const { return decodes_; }
  CallTotals steps() const { return {steps_, step_seconds_}; }

  Encoded encode(const EncodeJob& job, const IsCancelled& is_cancelled = {});
  Picture decode(const Latent& latent, const IsCancelled& is_cancelled = {});

 private:
  template <typename Result>
  Result take(const wire::Packet& answer, std::atomic<uint64_t>& count);

  Supervisor& supervisor_;
  const uint32_t model_;
  std::atomic<uint64_t> encodes_ = 0;
  std::atomic<uint64_t> decodes_ = 0;
  std::atomic<uint64_t> steps_ = 0;
  std::atomic<double> step_seconds_ = 0;
};

}  // namespace tf::core
