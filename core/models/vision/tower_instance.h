#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/vision.h"
#include "core/models/job_instance.h"
#include "core/models/plan/model_plan.h"
#include "core/util/shared_bytes.h"

namespace tf::core {

// What takes a marker's place in a prompt: each span's text, then its rows.
struct LayoutSpan {
  std::string text;
  uint32_t rows = 0;

  bool operator==(const LayoutSpan&) const = default;
};
using Layout = std::vector<LayoutSpan>;

struct Measure {
  uint32_t rows = 0;
  uint32_t grid_width = 0;
  uint32_t grid_height = 0;
  Layout layout;  // of a tower that makes rows; a job may spread pruned rows otherwise
};

struct Encoding {
  std::string tower_id;  // of the instance that made it
  Layout layout;
  std::shared_ptr<const SharedBytes> rows;  // bf16 [rows, row_width]
  uint64_t checksum = 0;                    // of the rows
};

struct Embedding {
  Measure measure;
  std::vector<float> summary;
  std::vector<float> features;  // [rows, row_width], if asked for
};

// One instance of tf.vision/1. It is made, given jobs and destroyed on one thread; const methods are for any. Calls
// throw InputError for media that the model cannot take or a cancelled job, and otherwise PluginError.
class TowerInstance : public JobInstance<TowerPlan, tf_vision> {
 public:
  TowerInstance(TowerPlan plan, std::optional<uint64_t> budget_bytes);

  Measure measure(const tf_media& media) const;

  // Each step takes a turn on the device.
  Encoding encode(const tf_media& media, const IsCancelled& is_cancelled);
  Embedding embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled);
  // Runs a small picture, and returns the result's bytes.
  std::string probe();

 private:
  const std::string id_;
};

}  // namespace tf::core
