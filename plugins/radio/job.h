// One picture or clip on its way through a tower.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "abi/vision.h"
#include "plugins/radio/model.h"
#include "plugins/radio/pruning.h"
#include "plugins/radio/target.h"

namespace tf::radio {

// What a tf_media comes to.
struct Extent {
  Grid patches;         // of one pass
  Grid pass_rows;       // what one pass yields
  uint32_t passes = 0;  // 1, or the number of tubelets
  uint32_t rows = 0;    // in all, after pruning

  uint32_t rows_per_pass() const { return pass_rows.width * pass_rows.height; }
  bool pruned() const { return rows < passes * rows_per_pass(); }
  // Each pass's rows, were all the pruning at the end.
  std::vector<uint32_t> runs() const;
};

// Reads no frame. Refuses media that the model cannot take.
Extent measure(const Model& model, const tf_media& media);

class Job {
 public:
  // Checks the call, and leaves the encoder alone until the first step.
  Job(const Model& model, const tf_media& media, const tf_vision_output& output);

  // True once the output is whole.
  bool step(Encoder& encoder);

 private:
  void begin_pass(Encoder& encoder);
  bool normalize_some_features();

  const Model* model_;
  tf_media media_;
  tf_vision_output output_;
  Extent extent_;
  std::optional<Pruner> pruner_;
  std::array<const uint8_t*, kTubeletFrames> frames_{};  // of the pass
  bool in_pass_ = false;
  uint32_t passes_done_ = 0;
  uint32_t features_normalized_ = 0;
};

}  // namespace tf::radio
