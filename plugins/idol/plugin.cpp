// Idol's picture encoder, FLUX.2's VAE, and its older siblings. No exception leaves this file.
#include <array>
#include <string_view>

#include "abi/generate.h"
#include "abi/plugin.h"
#include "plugins/idol/describe.h"
#include "plugins/idol/instance.h"
#include "plugins/idol/prepare/recipe.h"
#include "sdk/contract/plugin.h"
#include "sdk/engine/guarded.h"
#include "sdk/engine/refusal.h"

struct tf_instance : tf::idol::Instance {
  using Instance::Instance;
};

namespace tf::idol {
namespace {

using sdk::checked;
using sdk::guarded;
using sdk::refuse_call;

constexpr uint64_t kMostPixels = uint64_t{8192} * 8192;

const Target& target_named(const tf_target* target) {
  const std::string_view name = checked(target, TF_TARGET_SIZE, "target").name;
  if (name == "cpu") return kCpuTarget;
#ifdef IDOL_WITH_CUDA
  if (name == "cuda") return kCudaTarget;
#endif
  throw sdk::Error(TF_UNSUPPORTED, fmt::format("this build has no {} target", name));
}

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

template <typename Pointer>
Pointer& present(Pointer* pointer, const char* name) {
  if (pointer == nullptr) refuse_call("the {} is null", name);
  return *pointer;
}

void report_properties(const Vae& vae, const tf_plan_report& report) {
  report.property(&report, TF_PROPERTY_FAMILY, vae.family.c_str());
  if (takes_idol_recipes(vae)) return report.property(&report, TF_PROPERTY_SAMPLING_RECIPE, kPreparedRecipe);
  report.property(&report, "latent.scaling", fmt::format("(z - {}) * {}", vae.shift, vae.factor).c_str());
}

tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_latent_config* config,
               const tf_plan_report* report, tf_latent_plan* out, tf_error* error) {
  return guarded(error, [&] {
    checked(report, TF_PLAN_REPORT_SIZE, "plan report");
    checked(out, TF_LATENT_PLAN_SIZE, "plan");
    const Target& chosen = target_named(target);
    const Vae vae = describe(checked(checkpoint, TF_CHECKPOINT_SIZE, "checkpoint"), report);
    const Needs needs = chosen.plan(vae, setup_of(config), *target, [&](const auto& role, const auto& kernel) {
      report->kernel(report, role.c_str(), kernel.c_str());
    });
    report_properties(vae, *report);
    *out = {out->size, needs.precision, vae.row_width(), vae.patch_pixels(), needs.weight_bytes, needs.workspace_bytes};
  });
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_latent_config* config,
                 tf_instance** instance, tf_error* error) {
  return guarded(error, [&] {
    present(instance, "place for the instance") = nullptr;
    const Target& target = target_named(checked(device, TF_DEVICE_SIZE, "device").target);
    const Setup setup = setup_of(config);
    const Vae vae = describe(checked(checkpoint, TF_CHECKPOINT_SIZE, "checkpoint"), nullptr);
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
constexpr std::array<const char*, 3> kCapabilities = {TF_LATENT, TF_KERNELS, nullptr};

const void* capability(const char* id) {
  const std::string_view name = id != nullptr ? id : "";
  if (name == TF_LATENT) return &kLatent;
  return name == TF_KERNELS ? sdk::contract::kernels_table() : nullptr;
}

tf_status serves(const tf_checkpoint* checkpoint, const char* id, tf_error* error) {
  if (capability(id) == nullptr) return sdk::fail(error, TF_NOT_SERVED, "the plugin does not have that capability");
  const tf_status status = guarded(error, [&] { require_vae(checked(checkpoint, TF_CHECKPOINT_SIZE, "checkpoint")); });
  return status == TF_OK ? TF_OK : TF_NOT_SERVED;
}

constexpr char kDescription[] = "Idol's VAE, which is FLUX.2's, and those of FLUX.1, SD and SDXL";
constexpr tf_plugin kPlugin{TF_PLUGIN_SIZE, TF_ABI_VERSION, kDescription, kCapabilities.data(),
                            capability,     serves,         nullptr};

const sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::idol

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return &tf::idol::kPlugin; }
