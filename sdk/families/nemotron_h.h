// What the Nemotron-H models share: their config's keys, and the names and shapes of their blocks' tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/model/blocks.h"

namespace tf::sdk::nemotron_h {

enum class Kind : uint8_t { kMamba, kAttention, kMoe, kMlp };

struct Layer {
  Kind kind;
  std::optional<Config> overrides;  // widths and expert counts of its own, which win over the model's
};

// Whether `config` is a GGUF's metadata. All functions here take that too; its layers are not listed, and `describe`
// finds them.
bool is_gguf(const Config& config);

// The text model's settings: those inside an Omni wrapper, or `config` itself.
Config text_config(const Config& config);

// Why the text model is not a `model_type`; nothing if it is.
std::optional<std::string> decline_unless(const Config& config, std::string_view model_type);

// `name` is "mamba", "attention", "moe", "mlp" or one of transformers' synonyms.
Kind kind_of(const Config& name);

// From layers_block_type or hybrid_override_pattern; empty if `text` has neither.
std::vector<Layer> listed_layers(const Config& text);

// From block_configs, which has each layer's kind and settings. The list of kinds may stand beside it, or alone.
std::vector<Layer> configured_layers(const Config& text);

// The block whose tensors are `prefix`norm.weight and `prefix`mixer.*.
Block bind_block(const Config& text, const Layer& layer, Binder& weights, const std::string& prefix, uint32_t hidden);

Model describe(const Config& config, const std::vector<Layer>& layers, Binder& weights);

}  // namespace tf::sdk::nemotron_h
