#include "plugins/radio/omni.h"

#include <fmt/core.h>

#include <algorithm>

#include "plugins/radio/backbone.h"
#include "sdk/error.h"

namespace tf::radio {
namespace {

using sdk::Binder;
using sdk::Config;

// Every place that may hold a preprocessing setting. A later one wins.
std::vector<Config> preprocessing_configs(const tf_checkpoint& checkpoint, const Config& config) {
  std::vector<Config> all = {config.at("vision_config"), config};
  if (const auto file = Config::read(checkpoint, "preprocessor_config.json")) all.push_back(*file);
  if (const auto file = Config::read(checkpoint, "processor_config.json")) {
    all.push_back(*file);
    if (file->has("image_processor")) all.push_back(file->at("image_processor"));
  }
  return all;
}

void require_value(const Config& config, const char* key, double supported) {
  if (config.has(key) && config.at(key).as_number() != supported) {
    config.at(key).refuse(TF_UNSUPPORTED, fmt::format("only {} is supported", supported));
  }
}

void read_preprocessing(const std::vector<Config>& configs, Model& model) {
  Tower& tower = model.tower;
  SizeRule& sizes = model.sizes;
  tower.preprocessing = default_preprocessing(Filter::kBicubic);
  uint32_t max_tokens = sdk::kMaxSize;
  for (const Config& config : configs) {
    const auto read_patches = [&](const char* key, uint32_t least, uint32_t& patches) {
      if (config.has(key)) patches = config.at(key).as_integer(least, kMaxPatches);
    };
    require_value(config, "patch_size", tower.patch_side);
    require_value(config, "downsample_ratio", 0.5);
    require_value(config, "video_temporal_patch_size", kTubeletFrames);
    require_value(config, "video_temporal_patch_dim", kTubeletFrames);
    read_normalisation(config, tower.preprocessing);
    read_patches("min_num_patches", 1, sizes.min_patches);
    read_patches("max_num_patches", kPatchesPerRow, sizes.max_patches);
    read_patches("video_target_num_patches", kPatchesPerRow, sizes.video_patches);
    sizes.video_keeps_aspect = config.flag("video_maintain_aspect_ratio", sizes.video_keeps_aspect);
    if (config.has("max_model_len")) max_tokens = config.at("max_model_len").as_integer(5, sdk::kMaxSize);
  }
  // The processor sets four tokens aside for the text.
  sizes.max_patches = std::min(sizes.max_patches, std::max(kPatchesPerRow * (max_tokens - 4), sizes.min_patches));
  sizes.patch_side = tower.patch_side;
  tower.max_patches = sizes.max_patches;
  if (tower.video_embedder) tower.max_patches = std::max(tower.max_patches, kTubeletFrames * sizes.max_video_patches());
}

// The reference builds this norm for models that have an MTP head, and for no others.
std::optional<LayerNorm> bind_final_norm(const Config& config, Binder& weights, uint32_t width) {
  const std::string module = "vision_projector.vision_final_layernorm";
  const std::optional<Config> mtp_layers = config.at("llm_config").find("num_nextn_predict_layers");
  if (config.flag("vision_final_layernorm", mtp_layers && mtp_layers->as_integer(0, sdk::kMaxSize) > 0)) {
    return bind_norm(weights, module, width);
  }
  if (weights.has(module + ".weight")) {
    throw sdk::Error(TF_BAD_CHECKPOINT,
                     fmt::format("tensor {}.weight is there, but config.json asks for no such norm: it needs "
                                 "vision_final_layernorm to be true, or llm_config.num_nextn_predict_layers above 0",
                                 module));
  }
  return std::nullopt;
}

Projector bind_projector(const Config& config, Binder& weights, uint32_t width) {
  const bool module_paths = weights.has("vision_projector.mlp1.norm.weight");
  const uint64_t joined = uint64_t{kPatchesPerRow} * width;
  const uint32_t inner = config.size("projector_hidden_size", 20480);
  const uint32_t outputs = config.at("llm_config").size("hidden_size", 4096);
  return {weights.vector(module_paths ? "vision_projector.mlp1.norm.weight" : "mlp1.0.weight", {joined}),
          bind_matrix(weights, module_paths ? "vision_projector.mlp1.linear1" : "mlp1.1", inner, joined),
          bind_matrix(weights, module_paths ? "vision_projector.mlp1.linear2" : "mlp1.3", outputs, inner)};
}

}  // namespace

Model describe_omni(const tf_checkpoint& checkpoint, const Config& config, Binder& weights) {
  const Config vision = config.at("vision_config");
  config.require_text("ps_version", "v2");
  const Names names(weights, "vision_model.");
  Model model;
  Tower& tower = model.tower;
  tower = bind_backbone(weights, names, read_geometry(vision));
  tower.align_corners = vision.flag("align_corners", false);
  if (weights.has(names.video_embedder + ".weight")) {
    tower.video_embedder =
        bind_matrix(weights, names.video_embedder, tower.width, kTubeletFrames * tower.embedder.cols);
  }
  tower.final_norm = bind_final_norm(config, weights, tower.width);
  tower.projector = bind_projector(config, weights, tower.width);
  read_preprocessing(preprocessing_configs(checkpoint, config), model);

  const std::optional<Config> token = config.find("img_context_token_id");
  model.row_token = token ? static_cast<int32_t>(token->as_integer(0, sdk::kMaxSize)) : 18;
  model.image_marker = config.text("img_context_token", "<image>");
  model.video_marker = config.text("video_context_token", "<video>");
  weights.skip_prefixes({"language_model.", "mtp.", names.conditioner, "vision_model.summary_idxs",
                         "vision_model.radio_model.summary_idxs", "vision_model.radio_model.model.reg_token",
                         "vision_model.radio_model.model.head."});
  return model;
}

}  // namespace tf::radio
