// All that a language plugin needs: say which checkpoints are yours and describe their Model.
//
//     constexpr tf::sdk::LanguageFamily kFamily{"My models", why_not_mine, describe, kProperties};
//     const tf_plugin* tf_plugin_entry(const tf_host*) { return tf::sdk::language_plugin(kFamily); }
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abi/generate.h"
#include "abi/plugin.h"
#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/drafters/lilicorr/lilicorr.h"
#include "sdk/model/blocks.h"

namespace tf::sdk {

struct Property {
  const char* key;  // a TF_PROPERTY_*, or any other to be shown in the plan
  const char* value;
};

// The functions get config.json, and may be called from several threads at once.
struct LanguageFamily {
  const char* description;
  // Why the checkpoint is of another kind; nothing if it is this family's.
  std::optional<std::string> (*decline)(const Config& config);
  Model (*describe)(const Config& config, Binder& weights);
  std::span<const Property> properties;
  // Optional, and asked only when drafts are wanted: the drafter inside the checkpoint, such as an Mtp, or none.
  Drafter (*describe_drafter)(const Config& config, Binder& weights, const Model& model) = nullptr;
  // Optional: the hub id of the drafter that was made for this very model, or null.
  const char* (*companion_drafter)(const Config& config, const Model& model) = nullptr;
  // Optional: cached prompts then outlive a build. It must be changed whenever any row's bits may.
  const char* numerics_id = nullptr;
  // Reads a drafter that is a checkpoint of its own. Throws TF_NOT_SERVED for one of another kind.
  Drafter (*read_drafter)(const tf_checkpoint& checkpoint, const Model& model,
                          const tf_plan_report* report) = describe_lilicorr;
  // Optional: those that differ among the family's checkpoints, which win over `properties`. Their strings are static.
  std::vector<Property> (*properties_of)(const Config& config, const tf_checkpoint& checkpoint) = nullptr;
};

// The plugin's table, offering tf.generate/1, tf.snapshot/1, tf.handover/1, tf.draft/1 and tf.inspect/1 on every
// target in the build. A plugin has one family, which lives as long as it does. With `host`, the engine's warnings go
// to the host's log, and otherwise to stderr.
const tf_plugin* language_plugin(const LanguageFamily& family, const tf_host* host = nullptr);

}  // namespace tf::sdk
