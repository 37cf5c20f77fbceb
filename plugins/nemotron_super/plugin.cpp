// Nemotron 3.5 Super and its smaller relatives, Lightning and Nano: a Nemotron-H whose MoE layers are all alike.
#include <array>

#include "sdk/engine/language_plugin.h"
#include "sdk/families/nemotron_h.h"

namespace {

using tf::sdk::Config;
namespace nemotron_h = tf::sdk::nemotron_h;

std::optional<std::string> decline(const Config& config) { return nemotron_h::decline_unless(config, "nemotron_h"); }

tf::sdk::Model describe(const Config& config, tf::sdk::Binder& weights) {
  return nemotron_h::describe(config, nemotron_h::listed_layers(nemotron_h::text_config(config)), weights);
}

constexpr std::array<tf::sdk::Property, 4> kProperties = {{
    {TF_PROPERTY_FAMILY, "Nemotron Super"},
    {TF_PROPERTY_REASONING_OPEN, "<think>"},
    {TF_PROPERTY_REASONING_CLOSE, "</think>"},
    {TF_PROPERTY_TOOL_DIALECT, "xml"},
}};

constexpr tf::sdk::LanguageFamily kSuper{"Nemotron Super, Lightning and Nano: Mamba-2, attention, and MoE or MLP",
                                         decline, describe, kProperties};

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return tf::sdk::language_plugin(kSuper); }
