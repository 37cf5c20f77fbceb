#include "plugins/radio/job.h"

#include <algorithm>
#include <cmath>

#include "plugins/radio/labels.h"
#include "sdk/base/refusal.h"
#include "sdk/ops/linear/cpu.h"

namespace tf::radio {
namespace {

using sdk::refuse_call;

constexpr uint32_t kMaxFrames = 1U << 14;

void check_clip(const Model& model, const tf_media& media) {
  if (!model.tower.video_embedder) refuse_call("the model takes no video: its tower has no video embedder");
  if (media.frame_count == 0 || media.frame_count > kMaxFrames) {
    refuse_call("the clip has {} frames, but must have from 1 to {}", media.frame_count, kMaxFrames);
  }
  if (media.frame_rate != 0 && !(media.frame_rate >= 1e-6 && std::isfinite(media.frame_rate))) {
    refuse_call("the frame rate is {}, but must be at least 1e-6, or 0 if it is not known", media.frame_rate);
  }
  if (!(media.pruning_rate >= 0 && media.pruning_rate < 1)) {
    refuse_call("the pruning rate is {}, but must be at least 0 and below 1", media.pruning_rate);
  }
}

void check_output(const Model& model, const tf_vision_output& output) {
  if (!model.tower.projector) {
    if (output.summary == nullptr) refuse_call("the model makes embeddings, but the output has no summary");
    return;
  }
  if (output.rows == nullptr) refuse_call("the model makes rows for a language model, but the output has no rows");
  sdk::checked(output.layout, TF_VISION_LAYOUT_SIZE, "layout");
}

}  // namespace

std::vector<uint32_t> Extent::runs() const {
  std::vector<uint32_t> counts(passes);
  uint32_t left = rows;
  for (uint32_t& count : counts) {
    count = std::min(left, rows_per_pass());
    left -= count;
  }
  return counts;
}

Extent measure(const Model& model, const tf_media& media) {
  if (media.kind != TF_MEDIA_IMAGE && media.kind != TF_MEDIA_VIDEO) refuse_call("{} is no kind of media", media.kind);
  if (std::min(media.width, media.height) == 0 || std::max(media.width, media.height) > kMaxSourceSide) {
    refuse_call("the picture is {}x{} pixels, but each side must be from 1 to {}", media.width, media.height,
                kMaxSourceSide);
  }
  const bool is_clip = media.kind == TF_MEDIA_VIDEO;
  if (is_clip) check_clip(model, media);
  if (!is_clip && media.frame_count != 1) refuse_call("the image has {} frames, not 1", media.frame_count);

  Extent extent;
  extent.passes = (media.frame_count + kTubeletFrames - 1) / kTubeletFrames;
  if (model.tower.projector) {
    extent.patches = is_clip ? video_grid(model.sizes, media.width, media.height)
                             : image_grid(model.sizes, media.width, media.height, media.max_rows);
    extent.pass_rows = {extent.patches.width / 2, extent.patches.height / 2};
  } else {
    extent.pass_rows = extent.patches = embedding_grid(model.sizes, media.width, media.height, media.max_rows);
  }
  extent.rows = rows_after_pruning(extent.passes, extent.rows_per_pass(), is_clip ? media.pruning_rate : 0);
  return extent;
}

Job::Job(const Model& model, const tf_media& media, const tf_vision_output& output)
    : model_(&model), media_(media), output_(output), extent_(measure(model, media)) {
  check_output(model, output);
  if (media.frames == nullptr || std::count(media.frames, media.frames + media.frame_count, nullptr) != 0) {
    refuse_call("a frame is null");
  }
  if (extent_.pruned()) pruner_.emplace(extent_.passes, extent_.rows_per_pass(), model.row_width());
}

bool Job::step(Encoder& encoder) {
  if (passes_done_ < extent_.passes) {
    if (!in_pass_) begin_pass(encoder);
    in_pass_ = !encoder.step();
    if (in_pass_) return false;
    if (pruner_) pruner_->add();
    if (++passes_done_ < extent_.passes) return false;
  }
  if (!model_->tower.projector) return normalize_some_features();
  tell_layout(media_, pruner_ ? pruner_->keep(extent_.rows, output_.rows) : extent_.runs(), *output_.layout);
  return true;
}

void Job::begin_pass(Encoder& encoder) {
  // A last frame with no partner is paired with itself.
  const uint32_t first = kTubeletFrames * passes_done_;
  frames_ = {media_.frames[first], media_.frames[std::min(first + 1, media_.frame_count - 1)]};
  Pass pass{.frames = {frames_.data(), media_.kind == TF_MEDIA_VIDEO ? kTubeletFrames : 1},
            .width = media_.width,
            .height = media_.height,
            .grid = extent_.patches};
  if (!model_->tower.projector) {
    pass.summary = output_.summary;
    pass.features = output_.features;
  } else if (pruner_) {
    pass.rows = pruner_->next();
  } else {
    pass.rows = output_.rows + size_t{passes_done_} * extent_.rows_per_pass() * model_->row_width();
  }
  encoder.begin(pass);
}

// Few models have a normalizer, so the host's CPU serves for every target. True when no row is left.
bool Job::normalize_some_features() {
  if (!model_->feature_normalizer || output_.features == nullptr) return true;
  constexpr uint32_t kStepRows = 96;
  const size_t width = model_->row_width();
  const uint32_t count = std::min(kStepRows, extent_.rows - features_normalized_);
  float* features = output_.features + features_normalized_ * width;
  const std::vector<float> mean = model_->feature_normalizer->mean.values();
  std::vector<float> centred(count * width);
  for (size_t i = 0; i < centred.size(); ++i) centred[i] = features[i] - mean[i % width];
  sdk::cpu::linear(model_->feature_normalizer->transform, {0, width}, {centred.data(), count, width, width},
                   {features, count, width, width});
  features_normalized_ += count;
  return features_normalized_ == extent_.rows;
}

}  // namespace tf::radio
