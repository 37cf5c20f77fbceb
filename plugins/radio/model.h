// All that a checkpoint says about its sight.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/plan.h"
#include "plugins/radio/sizes.h"
#include "plugins/radio/tower.h"
#include "sdk/checkpoint/config.h"

namespace tf::radio {

// Spatial features become (f - mean) * transform^T.
struct FeatureNormalizer {
  sdk::Vector mean;
  sdk::Matrix transform;
  std::shared_ptr<std::vector<std::byte>> copy = {};  // that both point into, once loaded

  // It runs on the host for every target, and a tower on a GPU must not depend on the checkpoint's files.
  void copy_weights();
};

struct Model {
  Tower tower;
  SizeRule sizes;
  // With a projector.
  int32_t row_token = 0;
  std::string image_marker;
  std::string video_marker;
  // Without one.
  std::optional<FeatureNormalizer> feature_normalizer;

  uint32_t row_width() const { return tower.projector ? tower.projector->down.rows : tower.width; }
};

// config.json. Throws TF_NOT_SERVED, and why, if the checkpoint has no RADIO tower.
sdk::Config own_config(const tf_checkpoint& checkpoint);

// Refuses a bad setting or tensor by name. Reads no weight, but for a few bytes of settings that an embedding model
// keeps as tensors. `report` may be null.
Model describe(const tf_checkpoint& checkpoint, const tf_plan_report* report);

}  // namespace tf::radio
