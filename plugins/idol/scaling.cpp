#include "plugins/idol/scaling.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <string_view>

#include "sdk/error.h"

namespace tf::idol {
namespace {

using sdk::Config;

struct Family {
  const char* name;
  uint32_t latent_channels;
  std::string_view mark;  // in the names of a whole pipeline's other tensors
  double shift;
  double factor;
};

constexpr Family kSd{"Stable Diffusion VAE", 4, "cond_stage_model.", 0, 0.18215};
constexpr Family kSdxl{"SDXL VAE", 4, "conditioner.embedders.1.model.", 0, 0.13025};
constexpr Family kFlux1{"FLUX.1 VAE", 16, "double_blocks.", 0.1159, 0.3611};

bool has_tensor_with(const tf_checkpoint& checkpoint, std::string_view part) {
  for (uint64_t i = 0; i < checkpoint.tensor_count; ++i) {
    if (std::string_view(checkpoint.tensor_at(&checkpoint, i)->name).find(part) != std::string_view::npos) return true;
  }
  return false;
}

// SD's VAE and SDXL's have the same shapes, as have FLUX.1's and SD3's.
const Family& recognise(const tf_checkpoint& checkpoint, const Vae& vae) {
  // Playground's pipelines are SDXL's, with statistics of their own.
  if (vae.scale == 8 && !has_tensor_with(checkpoint, "edm_mean")) {
    for (const Family* family : {&kSd, &kSdxl, &kFlux1}) {
      if (family->latent_channels == vae.latent_channels && has_tensor_with(checkpoint, family->mark)) return *family;
    }
    // The name that FLUX.1's is published under.
    if (vae.latent_channels == kFlux1.latent_channels && std::filesystem::path(checkpoint.path).stem() == "ae") {
      return kFlux1;
    }
  }
  const auto settings = [](const Family& family) {
    return fmt::format(R"({{"_class_name": "AutoencoderKL", "scaling_factor": {}, "shift_factor": {}}} for the {})",
                       family.factor, family.shift, family.name);
  };
  throw sdk::Error(
      TF_BAD_CHECKPOINT,
      fmt::format("nothing in the weights tells how this VAE's rows are scaled. Put its config.json beside them, or "
                  "write one: {}",
                  vae.latent_channels == kFlux1.latent_channels ? settings(kFlux1)
                                                                : settings(kSd) + ", or " + settings(kSdxl)));
}

std::vector<double> for_each_channel(const Config& list, uint32_t channels, bool divides) {
  std::vector<double> values;
  for (const Config& item : list.items()) {
    values.push_back(item.as_number());
    if (!std::isfinite(static_cast<float>(values.back()))) item.refuse(TF_BAD_CHECKPOINT, "must be finite");
    if (divides && values.back() <= 0) item.refuse(TF_BAD_CHECKPOINT, "must be above 0");
  }
  if (values.size() != channels) list.refuse(TF_BAD_CHECKPOINT, fmt::format("must hold {} numbers", channels));
  return values;
}

}  // namespace

void read_scaling(const tf_checkpoint& checkpoint, const Config& config, Vae& vae) {
  if (!config.has("_class_name")) {
    const Family& family = recognise(checkpoint, vae);
    vae.family = family.name;
    vae.shift = family.shift;
    vae.factor = family.factor;
    return;
  }
  if (config.size("latent_channels", vae.latent_channels) != vae.latent_channels) {
    config.at("latent_channels")
        .refuse(TF_BAD_CHECKPOINT, fmt::format("the weights have {}: is it another VAE's?", vae.latent_channels));
  }
  vae.family = vae.latent_channels == kFlux1.latent_channels ? kFlux1.name : kSd.name;
  vae.factor = config.positive("scaling_factor", kSd.factor);  // diffusers' default
  if (const std::optional<Config> shift = config.find("shift_factor")) vae.shift = shift->as_number();
  // As in diffusers' pipelines, these count only together.
  if (config.has("latents_mean") && config.has("latents_std")) {
    vae.latent_mean = for_each_channel(config.at("latents_mean"), vae.latent_channels, false);
    vae.latent_deviation = for_each_channel(config.at("latents_std"), vae.latent_channels, true);
  }
}

}  // namespace tf::idol
