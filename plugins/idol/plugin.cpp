// Idol's picture encoder, FLUX.2's VAE, and its older siblings. No exception leaves this file.
#include "sdk/contract/plugin.h"
#include "abi/generate.h"
#include "plugins/idol/describe.h"
#include "plugins/idol/instance.h"
#include "plugins/idol/prepare/recipe.h"
#include "sdk/base/guarded.h"
#include "sdk/base/plugin.h"
#include "sdk/base/refusal.h"

struct tf_instance : tf::idol::Instance {
  using Instance::Instance;
};

namespace tf::idol {
namespace {

using sdk::checked;
using sdk::guarded;
using sdk::present;
using sdk::refuse_call;

constexpr uint64_t kMostPixels = uint64_t{8192} * 8192;

Setup setup_of(const tf_latent_config* config) {
  const auto& [size, directions, precision, max_pixels] = checked(config, TF_LATENT_CONFIG_SIZE, "config");
  if (directions == 0 || directions > (TF_LATENT_ENCODE | TF_LATENT_DECODE)) {
    refuse_call("{} is no set of directions", directions);
  }
  if (precision > TF_PRECISION_BF16) throw sdk::Error(TF_UNSUPPORTED, fmt::format("{} is no precision", precision));
  if (max_pixels == 0 || max_pixels > kMostPixels) {
    refuse_call("the largest picture may have from 1 to {} pixels, not {}", kMostPixels, max_pixels);
  }
  return {precision, (directions & TF_LATENT_ENCODE) != 0, (directions & TF_LATENT_DECODE) != 0, max_pixels};
}

void report_properties(const Vae& vae, const tf_plan_report& report) {
  report.property(&report, TF_PROPERTY_FAMILY, vae.family.c_str());
  report.property(&report, TF_PROPERTY_WEIGHTS_COPIED, "true");
  if (vae.takes_idol_recipes()) return report.property(&report, TF_PROPERTY_SAMPLING_RECIPE, kPreparedRecipe);
  const std::string centred = vae.latent_mean.empty() ? fmt::format("(z - {})", vae.shift) : "(z - mean) / std";
  report.property(&report, "latent.scaling", fmt::format("{} * {}", centred, vae.factor).c_str());
}

tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_latent_config* config,
               const tf_plan_report* report, tf_latent_plan* out, tf_error* error) {
  return guarded(error, [&] {
    checked(report);
    checked(out, TF_LATENT_PLAN_SIZE, "plan");
    const Target& chosen = sdk::find_target<Target>(checked(target));
    const Vae vae = describe(checked(checkpoint), report);
    const Needs needs = chosen.plan(vae, setup_of(config), *target, sdk::kernel_sink(*report));
    report_properties(vae, *report);
    *out = {out->size, needs.precision, vae.row_width(), vae.patch_pixels(), needs.weight_bytes, needs.workspace_bytes};
  });
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_latent_config* config,
                 tf_instance** instance, tf_error* error) {
  return guarded(error, [&] {
    present(instance, "place for the instance") = nullptr;
    const Target& target = sdk::find_target<Target>(*checked(device).target);
    const Setup setup = setup_of(config);
    const Vae vae = describe(checked(checkpoint), nullptr);
    *instance = std::make_unique<tf_instance>(vae, setup, target, *device).release();
  });
}

void destroy(tf_instance* instance) { delete instance; }

tf_status measure(const tf_instance* instance, const tf_latent_job* job, tf_latent_measure* out, tf_error* error) {
  return guarded(error, [&] {
    const uint32_t size = checked(out, TF_LATENT_MEASURE_SIZE, "measure").size;
    *out = present(instance, "instance").measure(checked(job, TF_LATENT_JOB_SIZE, "job"));
    out->size = size;
  });
}

tf_status begin(tf_instance* instance, const tf_latent_job* job, const tf_latent_output* output, tf_error* error) {
  return guarded(error, [&] {
    present(instance, "instance")
        .begin(checked(job, TF_LATENT_JOB_SIZE, "job"), checked(output, TF_LATENT_OUTPUT_SIZE, "output"));
  });
}

tf_status step(tf_instance* instance, uint32_t* done, tf_error* error) {
  return guarded(error, [&] {
    uint32_t& flag = present(done, "place for `done`");
    flag = present(instance, "instance").step() ? 1 : 0;
  });
}

constexpr tf_latent kLatent{TF_LATENT_SIZE, plan, create, destroy, measure, begin, step};

const sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::idol

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) {
  return tf::sdk::plugin_table("Idol's VAE, which is FLUX.2's, and those of FLUX.1, SD and SDXL",
                               {{TF_LATENT, &tf::idol::kLatent}, {TF_KERNELS, tf::sdk::contract::kernels_table()}},
                               [](const tf_checkpoint& checkpoint) { tf::idol::require_vae(checkpoint); });
}
