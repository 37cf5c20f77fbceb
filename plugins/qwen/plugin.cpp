// The text of Qwen2 to Qwen3.5, dense or with experts, and of the multimodal models that are built on them.
#include <algorithm>
#include <string>

#include "plugins/qwen/marks.h"
#include "plugins/qwen/network.h"
#include "sdk/contract/case.h"
#include "sdk/engine/language_plugin.h"

namespace tf::qwen {
namespace {

using sdk::Config;

constexpr Architecture kArchitectures[] = {
    {"qwen2", "qwen2", "Qwen2", Generation::k2, false},
    {"qwen2_vl", "qwen2vl", "Qwen2-VL", Generation::k2, false},
    {"qwen2_5_vl", "qwen2vl", "Qwen2.5-VL", Generation::k2, false},
    {"qwen3", "qwen3", "Qwen3", Generation::k3, false},
    {"qwen3_moe", "qwen3moe", "Qwen3-MoE", Generation::k3, true},
    {"qwen3_vl", "qwen3vl", "Qwen3-VL", Generation::k3, false},
    {"qwen3_vl_moe", "qwen3vlmoe", "Qwen3-VL-MoE", Generation::k3, true},
    {"qwen3_5", "qwen35", "Qwen3.5", Generation::k35, false},
    {"qwen3_5_moe", "qwen35moe", "Qwen3.5-MoE", Generation::k35, true},
};

bool is_gguf(const Config& config) { return config.has("general.architecture"); }

std::string type_of(const Config& config) {
  return config.text(is_gguf(config) ? "general.architecture" : "model_type", "");
}

const Architecture* find_architecture(const Config& config) {
  const std::string type = type_of(config);
  const Architecture* found = std::ranges::find_if(kArchitectures, [&](const Architecture& known) {
    return is_gguf(config) ? type == known.gguf
                           : type == known.model_type || type == std::string(known.model_type) + "_text";
  });
  return found == std::end(kArchitectures) ? nullptr : found;
}

std::optional<std::string> decline(const Config& config) {
  if (find_architecture(config) != nullptr) return std::nullopt;
  return std::string(is_gguf(config) ? "the GGUF architecture" : "the model type") + " is \"" + type_of(config) +
         "\", not that of Qwen2, Qwen3, Qwen3-MoE, Qwen3.5 or its MoE";
}

Settings settings_of(const Config& config, const sdk::Binder& weights) {
  const Architecture& architecture = *find_architecture(config);
  return is_gguf(config) ? read_gguf(architecture, config, weights) : read_config_json(architecture, config);
}

sdk::Model describe(const Config& config, sdk::Binder& weights) {
  return bind_model(settings_of(config, weights), weights);
}

sdk::Drafter describe_drafter(const Config& config, sdk::Binder& weights, const sdk::Model& /*model*/) {
  return bind_mtp(settings_of(config, weights), weights);
}

// A GGUF's MTP head may be a file of its own.
sdk::Drafter read_drafter(const tf_checkpoint& checkpoint, const sdk::Model& model, const tf_plan_report* report) {
  const std::optional<Config> config = Config::read(checkpoint, "config.json");
  if (config && is_gguf(*config) && find_architecture(*config) != nullptr) {
    sdk::Binder weights(checkpoint, *config, report);
    const Settings settings = settings_of(*config, weights);
    if (settings.hidden != model.hidden() || 2 * settings.layers != model.blocks.size()) {
      throw sdk::Error(TF_BAD_CHECKPOINT, "its width or depth is not the model's: it was made for another model");
    }
    weights.skip_prefixes({""});  // it repeats the model's embeddings and head
    return bind_mtp(settings, weights);
  }
  return sdk::describe_lilicorr(checkpoint, model, report);
}

std::vector<sdk::Property> properties_of(const Config& config, const tf_checkpoint& checkpoint) {
  const Architecture& architecture = *find_architecture(config);
  std::vector<sdk::Property> properties = marks_of(checkpoint, architecture.generation);
  properties.push_back({TF_PROPERTY_FAMILY, architecture.family});
  return properties;
}

constexpr sdk::LanguageFamily kFamily{.description = "Qwen2 to Qwen3.5: attention, gated delta nets, MLPs and MoE",
                                      .decline = decline,
                                      .describe = describe,
                                      .properties = {},
                                      .describe_drafter = describe_drafter,
                                      .read_drafter = read_drafter,
                                      .properties_of = properties_of};

const sdk::contract::RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace tf::qwen

const tf_plugin* tf_plugin_entry(const tf_host* /*host*/) { return tf::sdk::language_plugin(tf::qwen::kFamily); }
