// Nemotron 3.5 Bolt: a Nemotron-H whose MoE layers each have an expert count and a width of their own.
#include <array>

#include "plugins/nemotron_bolt/round.h"
#include "sdk/contract/case.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/families/nemotron_h.h"

namespace {

using tf::sdk::Config;
namespace nemotron_h = tf::sdk::nemotron_h;

std::optional<std::string> decline(const Config& config) {
  return nemotron_h::decline_unless(config, "nemotron_h_puzzle");
}

tf::sdk::Model describe(const Config& config, tf::sdk::Binder& weights) {
  tf::sdk::Model model =
      nemotron_h::describe(config, nemotron_h::configured_layers(nemotron_h::text_config(config)), weights);
#ifdef TF_WITH_CUDA
  model.tune = [](tf::sdk::Builder& build) { fuse_lone_rounds(build, tf::nemotron_bolt::round_tuning()); };
#endif
  return model;
}

// The number of experts tells Bolt from other models that were pruned from the same parent.
const char* companion_drafter(const Config& /*config*/, const tf::sdk::Model& model) {
  size_t experts = 0;
  for (const tf::sdk::Block& block : model.blocks) {
    if (const auto* moe = block.mixer.as<tf::sdk::Moe>()) experts += moe->experts.size();
  }
  const bool is_bolt =
      model.blocks.size() == 88 && experts == 13824 && model.hidden() == 4096 && model.vocab() == 131072;
  return is_bolt ? "nvidia/NVIDIA-Nemotron-3.5-Bolt-74B-A9B-24GB-LiLiCorr" : nullptr;
}

constexpr std::array<tf::sdk::Property, 4> kProperties = {{
    {TF_PROPERTY_FAMILY, "Nemotron 3.5 Bolt"},
    {TF_PROPERTY_REASONING_OPEN, "<think>"},
    {TF_PROPERTY_REASONING_CLOSE, "</think>"},
    {TF_PROPERTY_TOOL_DIALECT, "xml"},
}};

constexpr tf::sdk::LanguageFamily kBolt{"Nemotron 3.5 Bolt: Mamba-2, attention and latent MoE",
                                        decline,
                                        describe,
                                        kProperties,
                                        /*describe_drafter=*/nullptr,
                                        companion_drafter};

const tf::sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* host) { return tf::sdk::language_plugin(kBolt, host); }
