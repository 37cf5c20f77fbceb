#include "plugins/radio/labels.h"

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "plugins/radio/tower.h"

namespace tf::radio {
namespace {

constexpr const char* kOpen = "<img>";
constexpr const char* kClose = "</img>";

// The processor counts frames from 1, and cuts a frame's duration down to whole milliseconds.
std::string sample_text(const tf_media& media, uint32_t sample) {
  if (media.frame_rate == 0 || media.frame_indices == nullptr) return std::to_string(sample + 1);
  const double seconds = media.frame_indices[sample] * std::floor(1000 / media.frame_rate) / 1000;
  return fmt::format("{} sampled at {:.2f} seconds", sample + 1, seconds);
}

std::string tubelet_label(const tf_media& media, uint32_t tubelet) {
  const uint32_t first = kTubeletFrames * tubelet;
  std::string label = "Frame " + sample_text(media, first);
  if (first + 1 < media.frame_count) label += " and frame " + sample_text(media, first + 1);
  return label + ": ";
}

}  // namespace

void tell_layout(const tf_media& media, std::span<const uint32_t> runs, const tf_vision_layout& layout) {
  for (uint32_t run = 0; run < runs.size(); ++run) {
    const std::string label = media.kind == TF_MEDIA_VIDEO ? tubelet_label(media, run) : "";
    layout.text(&layout, (run == 0 ? label + kOpen : fmt::format("{}\n{}{}", kClose, label, kOpen)).c_str());
    layout.rows(&layout, runs[run]);
  }
  layout.text(&layout, kClose);
}

}  // namespace tf::radio
