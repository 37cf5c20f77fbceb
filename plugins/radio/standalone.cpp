#include "plugins/radio/standalone.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "plugins/radio/backbone.h"
#include "sdk/error.h"
#include "sdk/formats/floats.h"

namespace tf::radio {
namespace {

using sdk::Binder;
using sdk::Config;

constexpr uint32_t kMaxPictureSide = 2048;

// A legacy config names its network, and only that name tells the number of heads.
struct NamedNetwork {
  std::string_view prefix;
  uint32_t heads;
  bool align_corners;  // the base models came out before their position table's rule changed
};

constexpr std::array<NamedNetwork, 6> kNetworks = {{{"vit_tiny_patch", 3, false},
                                                    {"vit_small_patch", 6, false},
                                                    {"vit_base_patch", 12, true},
                                                    {"vit_large_patch", 16, false},
                                                    {"vit_so400m_patch", 16, false},
                                                    {"vit_huge_patch", 16, false}}};

bool is_legacy(const Config& config) {
  if (!config.has("args") || !config.has("architectures") || !config.at("architectures").is_list()) return false;
  return std::ranges::any_of(config.at("architectures").items(),
                             [](const Config& name) { return name.as_text() == "RADIOModel"; });
}

const NamedNetwork& find_network(const Config& args) {
  const std::string name = args.text("model");
  for (const NamedNetwork& network : kNetworks) {
    if (name.starts_with(network.prefix) && !name.ends_with("mlpnorm")) return network;
  }
  args.at("model").refuse(TF_UNSUPPORTED,
                          "only the plain tiny, small, base, large, so400m and huge ViTs are supported");
}

// Each hub repository has its own copy of the code, which the older ones may or may not have kept up to date.
bool aligns_corners(const Config& config) {
  if (config.has("align_corners") || !is_legacy(config)) return config.flag("align_corners", false);
  if (find_network(config.at("args")).align_corners) return true;
  const std::string version = config.text("version", "");
  if (version.find("radio_v1") != std::string::npos || version.find("radio_v2") != std::string::npos) {
    config.at("version").refuse(TF_UNSUPPORTED,
                                "a model that old may stretch its position table in either of two ways; add "
                                "\"align_corners\": true or false to config.json, as its own code has it");
  }
  return false;
}

Geometry legacy_geometry(const Config& config, const Binder& weights, const Names& names) {
  config.require_absent("vitdet_window_size");
  const Config args = config.at("args");
  Geometry geometry;
  geometry.heads = find_network(args).heads;
  geometry.width = weights.extent(names.prefix, 0);
  args.require_multiple("model's width", geometry.width, "its number of heads", geometry.heads);
  geometry.prefix_rows = weights.extent(names.prefix, 1);
  geometry.mlp_width = weights.extent(names.block(0) + ".mlp.fc1.weight", 1);
  if (config.has("patch_size")) geometry.patch_side = config.at("patch_size").as_integer(1, kMaxPatchSide);
  geometry.table_side = args.at("cpe_max_size").as_integer(geometry.patch_side, sdk::kMaxSize) / geometry.patch_side;
  const auto has_block = [&](uint32_t index) {
    return weights.has(names.block(index) + ".norm1.weight") || weights.has(names.block(index) + ".mlp.fc2.weight");
  };
  for (geometry.blocks = 1; has_block(geometry.blocks);) ++geometry.blocks;
  return geometry;
}

// Each teacher, by name, has a class row, and says whether that is part of the summary.
std::vector<uint32_t> teachers_rows(const Config& args) {
  if (!args.flag("cls_token_per_teacher", false)) return {0};
  std::vector<std::string> seen;
  std::vector<uint32_t> rows;
  for (const Config& teacher : args.at("teachers").items()) {
    if (std::ranges::find(seen, teacher.text("name")) != seen.end()) continue;
    if (teacher.flag("use_summary", true)) rows.push_back(static_cast<uint32_t>(seen.size()));
    seen.push_back(teacher.text("name"));
  }
  return rows;
}

std::vector<uint32_t> stored_rows(const tf_tensor& tensor) {
  if (std::string_view(tensor.dtype) != "I64") {
    throw sdk::Error(TF_BAD_CHECKPOINT,
                     fmt::format("tensor {} is {}, but I64 was expected", tensor.name, tensor.dtype));
  }
  std::vector<uint32_t> rows;
  for (uint64_t at = 0; at < tensor.bytes; at += sizeof(uint64_t)) {
    const auto row = sdk::load_unaligned<uint64_t>(static_cast<const std::byte*>(tensor.data) + at);
    rows.push_back(static_cast<uint32_t>(std::min<uint64_t>(row, sdk::kMaxSize)));
  }
  return rows;
}

// As in the references, a stored buffer overrides the config.
std::vector<uint32_t> summary_rows(const tf_checkpoint& checkpoint, const Config& config, Binder& weights) {
  for (const char* name : {"radio_model.summary_idxs", "summary_idxs"}) {
    weights.skip(name);
    if (const tf_tensor* tensor = checkpoint.find_tensor(&checkpoint, name)) return stored_rows(*tensor);
  }
  if (is_legacy(config)) return teachers_rows(config.at("args"));
  if (!config.has("summary_idxs")) return {0, 1};
  std::vector<uint32_t> rows;
  for (const Config& row : config.at("summary_idxs").items()) rows.push_back(row.as_integer(0, sdk::kMaxSize));
  return rows;
}

Preprocessing read_preprocessing(const Config& config, Binder& weights, const Names& names, bool is_plan) {
  Preprocessing preprocessing = default_preprocessing(Filter::kBilinear);
  read_normalisation(config, preprocessing);
  const auto read_stored = [&](const std::string& name, float least, std::array<float, kChannels>& values) {
    if (!weights.has(name)) return;
    const sdk::Vector stored = weights.vector(name, {kChannels, 1, 1});
    if (is_plan) return;  // which may have the headers alone
    std::ranges::copy(stored.values(), values.begin());
    if (!std::ranges::all_of(values, [&](float value) { return std::isfinite(value) && value > least; })) {
      throw sdk::Error(TF_BAD_CHECKPOINT, fmt::format("tensor {} must hold finite numbers above {}", name, least));
    }
  };
  read_stored(names.conditioner + "norm_mean", -1e6F, preprocessing.mean);
  read_stored(names.conditioner + "norm_std", 0, preprocessing.deviation);
  return preprocessing;
}

}  // namespace

bool is_standalone(const Config& config) { return config.text("model_type", "") == "radio" || is_legacy(config); }

Model describe_standalone(const tf_checkpoint& checkpoint, const Config& config, Binder& weights, bool is_plan) {
  const bool legacy = is_legacy(config);
  const Names names(weights, "");
  Model model;
  Tower& tower = model.tower;
  tower = bind_backbone(weights, names, legacy ? legacy_geometry(config, weights, names) : read_geometry(config));
  tower.align_corners = aligns_corners(config);
  tower.preprocessing = read_preprocessing(config, weights, names, is_plan);
  if (legacy && config.at("args").flag("model_norm", false)) {
    tower.final_norm = bind_norm(weights, "radio_model.model.norm", tower.width);
  }
  if (config.has("feature_normalizer_config")) {
    model.feature_normalizer = {weights.vector("radio_model.feature_normalizer.mean", {tower.width}),
                                bind_table(weights, "radio_model.feature_normalizer.tx", {tower.width, tower.width})};
  }

  tower.summary_rows = summary_rows(checkpoint, config, weights);
  if (tower.summary_rows.empty() || tower.summary_rows.size() > tower.prefix.rows ||
      std::ranges::max(tower.summary_rows) >= tower.prefix.rows) {
    throw sdk::Error(TF_BAD_CHECKPOINT,
                     fmt::format("summary_idxs must name some of the {} rows of {}", tower.prefix.rows, names.prefix));
  }

  model.sizes.patch_side = tower.patch_side;
  model.sizes.max_grid_side = std::min(kMaxPictureSide / tower.patch_side, 256U);
  tower.max_patches = model.sizes.max_patches = model.sizes.max_grid_side * model.sizes.max_grid_side;
  weights.skip_prefixes(
      {"radio_model.model.reg_token", "radio_model.model.head.", "radio_model.adaptors.", names.video_embedder});
  return model;
}

}  // namespace tf::radio
