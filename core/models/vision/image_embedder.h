#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/models/vision/semaphore.h"
#include "core/models/vision/tower.h"

namespace tf::core {

// A tower that is served on its own, to embed pictures. Any thread may use it.
class ImageEmbedder {
 public:
  // Plans and loads. Throws InputError for a fault in the files or options.
  ImageEmbedder(const PluginRegistry& registry, const ModelOptions& options);

  const std::string& name() const { return name_; }
  const VisionOptions& options() const { return options_; }
  Tower& tower() const { return *tower_; }

  // Of a picture's file. Both throw InputError for one that cannot be taken; `embed` waits for the tower.
  Measure measure(std::string_view file) const;
  Embedding embed(std::string_view file, bool with_features, const IsCancelled& is_cancelled) const;

 private:
  std::string name_;
  VisionOptions options_;
  std::unique_ptr<Tower> tower_;
  mutable Semaphore picture_permits_{4};
};

}  // namespace tf::core
