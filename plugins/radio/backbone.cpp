#include "plugins/radio/backbone.h"

#include <fmt/core.h>

#include <cmath>

#include "sdk/error.h"

namespace tf::radio {
namespace {

using sdk::Binder;
using sdk::Config;

void read_channels(const Config& config, const char* key, bool divisors, std::array<float, kChannels>& values) {
  if (!config.has(key)) return;
  const std::vector<Config> items = config.at(key).items();
  if (items.size() != kChannels) config.at(key).refuse(TF_BAD_CHECKPOINT, "must hold three numbers");
  for (uint32_t channel = 0; channel < kChannels; ++channel) {
    const double value = items[channel].as_number();
    if (!(std::abs(value) < 1e6)) items[channel].refuse(TF_BAD_CHECKPOINT, "is far outside a pixel's range");
    if (divisors && value < 1e-6) items[channel].refuse(TF_BAD_CHECKPOINT, "must be above 0");
    values[channel] = static_cast<float>(value);
  }
}

Linear bind_linear(Binder& weights, const std::string& module, uint64_t outputs, uint64_t inputs, bool biased = true) {
  return {bind_matrix(weights, module, outputs, inputs),
          biased ? weights.vector(module + ".bias", {outputs}) : sdk::Vector{}};
}

// `branch` is 1 for the attention and 2 for the MLP.
sdk::Vector bind_layer_scale(Binder& weights, const std::string& block, int branch, const Geometry& geometry) {
  for (const char* spelling : {"grandma", "gamma"}) {
    const std::string name = fmt::format("{}.ls{}.{}", block, branch, spelling);
    if (weights.has(name)) return weights.vector(name, {geometry.width});
  }
  const std::string name = fmt::format("{}.layer_scale{}.lambda1", block, branch);
  return geometry.needs_layer_scales || weights.has(name) ? weights.vector(name, {geometry.width}) : sdk::Vector{};
}

Block bind_block(Binder& weights, const std::string& name, bool module_paths, const Geometry& geometry) {
  const uint32_t width = geometry.width;
  Block block;
  block.norm1 = bind_norm(weights, name + ".norm1", width);
  if (module_paths) {
    for (const char* part : {"query", "key", "value"}) {
      const std::string module = fmt::format("{}.attention.attention.{}", name, part);
      block.qkv.push_back(bind_linear(weights, module, width, width, geometry.qkv_bias));
    }
  } else {
    block.qkv.push_back(bind_linear(weights, name + ".attn.qkv", uint64_t{3} * width, width, geometry.qkv_bias));
  }
  block.projection =
      bind_linear(weights, name + (module_paths ? ".attention.output.dense" : ".attn.proj"), width, width);
  block.attention_scale = bind_layer_scale(weights, name, 1, geometry);
  block.norm2 = bind_norm(weights, name + ".norm2", width);
  block.up = bind_linear(weights, name + ".mlp.fc1", geometry.mlp_width, width);
  block.down = bind_linear(weights, name + ".mlp.fc2", width, geometry.mlp_width);
  block.mlp_scale = bind_layer_scale(weights, name, 2, geometry);
  return block;
}

}  // namespace

Geometry read_geometry(const Config& config) {
  config.require_text("hidden_act", "gelu");
  config.require_off("use_swiglu_ffn");
  if (config.size("num_channels", kChannels) != kChannels) {
    config.at("num_channels").refuse(TF_UNSUPPORTED, "only 3 is supported");
  }
  const auto integer = [&](const char* key, uint32_t least, uint32_t most, uint32_t fallback) {
    return config.has(key) ? config.at(key).as_integer(least, most) : fallback;
  };
  Geometry geometry;
  geometry.width = config.size("hidden_size", geometry.width);
  geometry.blocks = config.size("num_hidden_layers", geometry.blocks);
  geometry.heads = config.size("num_attention_heads", geometry.heads);
  config.require_multiple("hidden_size", geometry.width, "num_attention_heads", geometry.heads);
  // A ratio such as 4304 / 1152 may have been rounded down.
  const double mlp_width = geometry.width * config.positive("mlp_ratio", 4) + 1e-6;
  geometry.mlp_width = static_cast<uint32_t>(std::min<double>(mlp_width, sdk::kMaxSize));
  geometry.patch_side = integer("patch_size", 1, kMaxPatchSide, geometry.patch_side);
  geometry.table_side = integer("max_img_size", geometry.patch_side, sdk::kMaxSize, 2048) / geometry.patch_side;
  geometry.prefix_rows = config.size("num_cls_tokens", 3) + integer("num_registers", 0, sdk::kMaxSize, 7);
  geometry.epsilon = static_cast<float>(config.positive("layer_norm_eps", geometry.epsilon));
  geometry.qkv_bias = config.flag("qkv_bias", true);
  geometry.needs_layer_scales = config.positive("layerscale_value", 1) != 1;
  return geometry;
}

Preprocessing default_preprocessing(Filter filter) {
  return {filter, {0.48145466F, 0.4578275F, 0.40821073F}, {0.26862954F, 0.26130258F, 0.27577711F}};
}

void read_normalisation(const Config& config, Preprocessing& preprocessing) {
  read_channels(config, "norm_mean", false, preprocessing.mean);
  read_channels(config, "norm_std", true, preprocessing.deviation);
}

Names::Names(const Binder& weights, const std::string& root)
    : module_paths(weights.has(root + "embeddings.patch_projection.weight") ||
                   weights.has(root + "encoder.layer.0.norm1.weight")) {
  const std::string patches = root + (module_paths ? "embeddings." : "radio_model.model.patch_generator.");
  embedder = patches + (module_paths ? "patch_projection" : "embedder");
  video_embedder = patches + (module_paths ? "video_patch_projection" : "video_embedder");
  positions = patches + (module_paths ? "position_embedding" : "pos_embed");
  prefix = patches + (module_paths ? "cls_register_token" : "cls_token.token");
  blocks = root + (module_paths ? "encoder.layer." : "radio_model.model.blocks.");
  conditioner = root + (module_paths ? "input_conditioner." : "radio_model.input_conditioner.");
}

sdk::Matrix bind_matrix(Binder& weights, const std::string& module, uint64_t rows, uint64_t cols) {
  sdk::Matrix matrix = weights.matrix(module, rows, cols);
  if (!sdk::is_plain(matrix.format)) {
    throw sdk::Error(TF_UNSUPPORTED, fmt::format("tensor {}.weight is {}, but a tower's must be F32, F16 or BF16",
                                                 module, sdk::format_name(matrix.format)));
  }
  return matrix;
}

sdk::Matrix bind_table(Binder& weights, const std::string& tensor, std::initializer_list<uint64_t> shape) {
  const sdk::Vector values = weights.vector(tensor, shape);
  const auto cols = static_cast<uint32_t>(*std::rbegin(shape));
  return {tensor, values.format, values.size / cols, cols, values.data};
}

LayerNorm bind_norm(Binder& weights, const std::string& module, uint32_t width) {
  return {weights.vector(module + ".weight", {width}), weights.vector(module + ".bias", {width})};
}

Tower bind_backbone(Binder& weights, const Names& names, const Geometry& geometry) {
  Tower tower;
  tower.width = geometry.width;
  tower.heads = geometry.heads;
  tower.patch_side = geometry.patch_side;
  tower.epsilon = geometry.epsilon;
  tower.table_side = geometry.table_side;
  tower.embedder = bind_matrix(weights, names.embedder, tower.width, kChannels * tower.patch_side * tower.patch_side);
  tower.positions =
      bind_table(weights, names.positions, {1, uint64_t{tower.table_side} * tower.table_side, tower.width});
  tower.prefix = bind_table(weights, names.prefix, {geometry.prefix_rows, tower.width});
  for (uint32_t index = 0; index < geometry.blocks; ++index) {
    tower.blocks.push_back(bind_block(weights, names.block(index), names.module_paths, geometry));
  }
  return tower;
}

}  // namespace tf::radio
