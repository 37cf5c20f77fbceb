// Bolt with an engine of its own. kernel.cpp and kernel.cu replace a kernel, fuse.cpp fuses two ops, round.cpp replaces
// a whole round, and this file sets the limits.
#include <array>

#include "hooks.h"
#include "sdk/engine/language_plugin.h"
#include "sdk/families/nemotron_h.h"

namespace {

using namespace tf::sdk;

std::optional<std::string> decline(const Config& config) {
  return nemotron_h::decline_unless(config, "nemotron_h_puzzle");
}

Model describe(const Config& config, Binder& weights) {
  Model model = nemotron_h::describe(config, nemotron_h::configured_layers(nemotron_h::text_config(config)), weights);
  // For a few users on a small card: shorter windows shrink each lane's state, and shorter pieces a GPU's workspace.
  model.limits = {.lanes = 4, .round_rows = 32, .window_rows = 8, .prefill_rows = 256};
  model.tune = [](Builder& build) {
    fuse_keys_and_values(build);
    replace_lone_rounds(build);
  };
  return model;
}

constexpr std::array<Property, 1> kProperties = {{{TF_PROPERTY_FAMILY, "Tuned Bolt"}}};
constexpr LanguageFamily kFamily{"Bolt, with each of the hooks for tuning", decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* host) { return language_plugin(kFamily, host); }
