// Nemotron 3.5 Super and its smaller relatives, Lightning and Nano: a Nemotron-H whose MoE layers are all alike.
#include <array>

#include "plugins/nemotron_super/mtp.h"
#include "sdk/contract/case.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/families/nemotron_h.h"

namespace {

using tf::sdk::Config;
namespace nemotron_h = tf::sdk::nemotron_h;

std::optional<std::string> decline(const Config& config) { return nemotron_h::decline_unless(config, "nemotron_h"); }

tf::sdk::Model describe(const Config& config, tf::sdk::Binder& weights) {
  return nemotron_h::describe(config, nemotron_h::listed_layers(nemotron_h::text_config(config)), weights);
}

// Nemotron 3 Super has the same sizes as Super VL, but other weights and no wrapper.
const char* companion_drafter(const Config& config, const tf::sdk::Model& model) {
  const bool is_super_vl = config.text("model_type", "") == "nemotron_h_omni" && model.blocks.size() == 88 &&
                           model.hidden() == 4096 && model.vocab() == 131072;
  return is_super_vl ? "nvidia/NVIDIA-Nemotron-3.5-Super-VL-120B-A12B-NVFP4-LiLiCorr" : nullptr;
}

constexpr std::array<tf::sdk::Property, 4> kProperties = {{
    {TF_PROPERTY_FAMILY, "Nemotron Super"},
    {TF_PROPERTY_REASONING_OPEN, "<think>"},
    {TF_PROPERTY_REASONING_CLOSE, "</think>"},
    {TF_PROPERTY_TOOL_DIALECT, "xml"},
}};

constexpr tf::sdk::LanguageFamily kSuper{"Nemotron Super, Lightning and Nano: Mamba-2, attention, and MoE or MLP",
                                         decline,
                                         describe,
                                         kProperties,
                                         tf::nemotron_super::describe_mtp,
                                         companion_drafter,
                                         /*numerics_id=*/nullptr,
                                         tf::nemotron_super::read_drafter};

const tf::sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return tf::sdk::language_plugin(kSuper); }
