#include "core/models/vision/tower_instance.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "core/models/job_probe.h"
#include "core/models/plan/summary.h"
#include "core/models/vision/media.h"

namespace tf::core {
namespace {

// The host's end of a tf_vision_layout.
tf_vision_layout writer_into(Layout& layout) {
  static constexpr auto kOpenSpan = [](const tf_vision_layout* self) -> LayoutSpan& {
    Layout& spans = *static_cast<Layout*>(self->host);
    return spans.empty() || spans.back().rows != 0 ? spans.emplace_back() : spans.back();
  };
  return {TF_VISION_LAYOUT_SIZE, &layout,
          [](const tf_vision_layout* self, const char* text) { kOpenSpan(self).text += text == nullptr ? "" : text; },
          [](const tf_vision_layout* self, uint32_t count) { kOpenSpan(self).rows = count; }};
}

void check_rows(const Layout& layout, uint32_t rows) {
  uint64_t told = 0;
  for (const LayoutSpan& span : layout) told += span.rows;
  if (told != rows)
    throw PluginError(TF_INTERNAL, fmt::format("the tower measured {} rows and laid out {}", rows, told));
}

}  // namespace

TowerInstance::TowerInstance(TowerPlan plan, std::optional<uint64_t> budget_bytes)
    : JobInstance(std::move(plan), TF_VISION, budget_bytes), id_(tower_id(plan_)) {}

Measure TowerInstance::measure(const tf_media& media) const {
  Layout layout;
  const tf_vision_layout writer = writer_into(layout);
  tf_vision_measure measure{};
  measure.size = TF_VISION_MEASURE_SIZE;
  call("measure", table_.measure, instance_, &media, plan_.has(TF_VISION_ROWS) ? &writer : nullptr, &measure);
  if (plan_.has(TF_VISION_ROWS)) check_rows(layout, measure.rows);
  return {measure.rows, measure.grid_width, measure.grid_height, std::move(layout)};
}

Encoding TowerInstance::encode(const tf_media& media, const IsCancelled& is_cancelled) {
  const uint32_t rows = measure(media).rows;
  const size_t bytes = size_t{rows} * plan_.needs.row_width * sizeof(uint16_t);
  const auto values = std::make_shared<SharedBytes>(bytes);
  std::fill_n(values->data(), bytes, 0);  // so that its pages do not fault during a turn on the device
  Encoding encoding{id_, {}, values};
  const tf_vision_layout writer = writer_into(encoding.layout);
  run(media,
      tf_vision_output{TF_VISION_OUTPUT_SIZE, reinterpret_cast<uint16_t*>(values->data()), &writer, nullptr, nullptr},
      is_cancelled);
  check_rows(encoding.layout, rows);
  encoding.checksum = XXH3_64bits(values->data(), bytes);
  return encoding;
}

Embedding TowerInstance::embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) {
  Embedding embedding{measure(media), std::vector<float>(plan_.needs.summary_width), {}};
  if (with_features) embedding.features.resize(size_t{embedding.measure.rows} * plan_.needs.row_width);
  run(media,
      tf_vision_output{TF_VISION_OUTPUT_SIZE, nullptr, nullptr, embedding.summary.data(),
                       with_features ? embedding.features.data() : nullptr},
      is_cancelled);
  return embedding;
}

std::string TowerInstance::probe() {
  const Picture picture = probe_picture();
  const uint8_t* frame = picture.pixels.data();
  const tf_media media = image_media(picture.size, 0, &frame);
  std::string result;
  try {
    if (plan_.has(TF_VISION_ROWS)) result += encode(media, {}).rows->view();
    if (plan_.has(TF_VISION_EMBEDDING)) result += bytes_of(embed(media, false, {}).summary);
  } catch (const InputError&) {  // it takes no picture of this size
  }
  return result;
}

}  // namespace tf::core
