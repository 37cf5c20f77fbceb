#pragma once

#include <memory>
#include <string>

#include "core/vision/tower.h"

namespace tf::core {

// A tower that is served on its own, to embed pictures. Any thread may use it.
class ImageEmbedder {
 public:
  // Plans and loads. Throws InputError for a fault in the files or options.
  ImageEmbedder(const PluginRegistry& registry, const ModelOptions& options);

  const std::string& name() const { return name_; }
  const VisionOptions& options() const { return options_; }
  Tower& tower() const { return *tower_; }

 private:
  std::string name_;
  VisionOptions options_;
  std::unique_ptr<Tower> tower_;
};

}  // namespace tf::core
