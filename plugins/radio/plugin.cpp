// The C side of the RADIO plugin. No exception leaves this file.
#include "sdk/contract/plugin.h"
#include "abi/vision.h"
#include "plugins/radio/job.h"
#include "plugins/radio/labels.h"
#include "sdk/base/guarded.h"
#include "sdk/base/plugin.h"
#include "sdk/base/refusal.h"

struct tf_instance {
  tf::radio::Model model;
  std::unique_ptr<tf::radio::Encoder> encoder;
  std::optional<tf::radio::Job> job;
};

namespace tf::radio {
namespace {

using sdk::checked;
using sdk::guarded;
using sdk::present;
using sdk::refuse_call;

// Returns the features.
uint32_t report_properties(const Model& model, const tf_plan_report& report) {
  const Tower& tower = model.tower;
  const std::string shape =
      fmt::format("{} blocks, {} heads of {}", tower.blocks.size(), tower.heads, tower.head_width());
  report.property(&report, "vision.tower", ("RADIO, " + shape).c_str());
  report.property(&report, "vision.align_corners", tower.align_corners ? "true" : "false");
  if (!tower.projector) return TF_VISION_EMBEDDING;
  report.property(&report, TF_PROPERTY_IMAGE_MARKER, model.image_marker.c_str());
  if (!tower.video_embedder) return TF_VISION_ROWS;
  report.property(&report, TF_PROPERTY_VIDEO_MARKER, model.video_marker.c_str());
  return TF_VISION_ROWS | TF_VISION_VIDEO;
}

tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
               tf_vision_plan* out, tf_error* error) {
  return guarded(error, [&] {
    checked(report);
    checked(out, TF_VISION_PLAN_SIZE, "plan");
    const Target& chosen = sdk::find_target<Target>(checked(target));
    const Model model = describe(checked(checkpoint), report);
    const Needs needs = chosen.plan(model.tower, *target, sdk::kernel_sink(*report));
    out->features = report_properties(model, *report);
    if (std::string_view(target->name) == "cuda") report->property(report, TF_PROPERTY_WEIGHTS_COPIED, "true");
    out->row_width = model.row_width();
    out->row_token = model.row_token;
    out->summary_width = static_cast<uint32_t>(model.tower.summary_rows.size()) * model.tower.width;
    out->weight_bytes = needs.weight_bytes;
    out->workspace_bytes = needs.workspace_bytes;
  });
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, tf_instance** instance, tf_error* error) {
  return guarded(error, [&] {
    present(instance, "place for the instance") = nullptr;
    const Target& target = sdk::find_target<Target>(*checked(device).target);
    auto made = std::make_unique<tf_instance>();
    made->model = describe(checked(checkpoint), nullptr);
    if (made->model.feature_normalizer) made->model.feature_normalizer->copy_weights();
    made->encoder = target.load(made->model.tower, *device);
    *instance = made.release();
  });
}

void destroy(tf_instance* instance) { delete instance; }

tf_status measure_media(const tf_instance* instance, const tf_media* media, const tf_vision_layout* layout,
                        tf_vision_measure* out, tf_error* error) {
  return guarded(error, [&] {
    checked(out, TF_VISION_MEASURE_SIZE, "measure");
    const Model& model = present(instance, "instance").model;
    const Extent extent = measure(model, checked(media, TF_MEDIA_SIZE, "media"));
    if (layout != nullptr && model.tower.projector) {
      tell_layout(*media, extent.runs(), checked(layout, TF_VISION_LAYOUT_SIZE, "layout"));
    }
    out->rows = extent.rows;
    out->grid_width = extent.pass_rows.width;
    out->grid_height = extent.pass_rows.height;
  });
}

tf_status begin(tf_instance* instance, const tf_media* media, const tf_vision_output* output, tf_error* error) {
  return guarded(error, [&] {
    Job job(present(instance, "instance").model, checked(media, TF_MEDIA_SIZE, "media"),
            checked(output, TF_VISION_OUTPUT_SIZE, "output"));
    instance->job = std::move(job);
  });
}

tf_status step(tf_instance* instance, uint32_t* done, tf_error* error) {
  if (done == nullptr) return sdk::fail(error, TF_BAD_ARGUMENT, "there is no place for `done`");
  *done = 0;
  const tf_status status = guarded(error, [&] {
    if (!present(instance, "instance").job) refuse_call("there is no job");
    *done = instance->job->step(*instance->encoder) ? 1 : 0;
  });
  if (instance != nullptr && (status != TF_OK || *done != 0)) instance->job.reset();
  return status;
}

constexpr tf_vision kVision{TF_VISION_SIZE, plan, create, destroy, measure_media, begin, step};

const sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::radio

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) {
  return tf::sdk::plugin_table("RADIO: pictures and clips for Nemotron Super VL and Bolt, and image embeddings",
                               {{TF_VISION, &tf::radio::kVision}, {TF_KERNELS, tf::sdk::contract::kernels_table()}},
                               [](const tf_checkpoint& checkpoint) { tf::radio::own_config(checkpoint); });
}
