#pragma once

#include <cstdint>
#include <string>

#include "core/models/plan/summary.h"
#include "core/models/vision/tower_instance.h"

namespace tf::core {

// A Tower, as those who prepare requests reach it. Any thread may call the methods, which throw as TowerInstance's do.
class TowerJobs {
 public:
  virtual ~TowerJobs() = default;

  virtual TowerSummary plan() const = 0;
  virtual std::string id() const = 0;
  // Empty unless it can serve no more.
  virtual std::string fault() const = 0;
  virtual uint64_t runs() const = 0;
  virtual Measure measure(const tf_media& media) const = 0;
  virtual Encoding encode(const tf_media& media, const IsCancelled& is_cancelled) = 0;
  virtual Embedding embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) = 0;
};

}  // namespace tf::core
