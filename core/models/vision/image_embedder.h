#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "core/models/vision/semaphore.h"
#include "core/models/vision/tower_jobs.h"

namespace tf::core {

// A tower that is served on its own, to embed pictures. Any thread may use it.
class ImageEmbedder {
 public:
  // The tower outlives it.
  ImageEmbedder(TowerJobs& tower, VisionOptions options)
      : name_(tower.plan().name), options_(std::move(options)), tower_(tower) {}

  const std::string& name() const { return name_; }
  const VisionOptions& options() const { return options_; }
  TowerJobs& tower() const { return tower_; }

  // Of a picture's file. Both throw InputError for one that cannot be taken; `embed` waits for the tower.
  Measure measure(std::string_view file) const;
  Embedding embed(std::string_view file, bool with_features, const IsCancelled& is_cancelled) const;

 private:
  std::string name_;
  VisionOptions options_;
  TowerJobs& tower_;
  mutable Semaphore picture_permits_{4};
};

}  // namespace tf::core
