#include "sdk/checkpoint/quantization.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "sdk/error.h"

namespace tf::sdk {
namespace {

Format format_of(const Config& algorithm) {
  const std::string name = algorithm.as_text();
  if (name == "NVFP4" || name == "W4A16_NVFP4") return Format::kNVFP4;
  if (name == "FP8") return Format::kFP8;
  if (name == "Q8_0") return Format::kQ8_0;
  if (name == "IQ2_XXS") return Format::kIQ2_XXS;
  algorithm.refuse(TF_UNSUPPORTED, "the supported algorithms are FP8, NVFP4, W4A16_NVFP4, Q8_0 and IQ2_XXS");
}

// Exporters rename a model's outer modules in the tensors and not always in the metadata.
std::string_view without_wrappers(std::string_view module) {
  for (const std::string_view wrapper : {"model.", "language_model.", "backbone.", "model."}) {
    if (module.starts_with(wrapper)) module.remove_prefix(wrapper.size());
  }
  return module;
}

void require_one_of(const Config& settings, std::string_view key, std::initializer_list<std::string_view> supported) {
  const std::optional<Config> value = settings.find(key);
  if (!value || std::ranges::count(supported, value->as_text()) > 0) return;
  value->refuse(TF_UNSUPPORTED, fmt::format("the supported values are {}", fmt::join(supported, ", ")));
}

// A tensor of scales does not always tell its blocks' size, since the last ones may be cut short.
void check_block_size(const Config& settings, std::string_view key) {
  const std::optional<Config> sides = settings.find(key);
  const auto is_usual = [](const Config& side) { return side.as_number() == kFp8BlockSize; };
  if (!sides || std::ranges::all_of(sides->items(), is_usual)) return;
  sides->refuse(TF_UNSUPPORTED, "only blocks of 128 x 128 are supported");
}

void check_compressed_tensors(const Config& settings) {
  require_one_of(settings, "format",
                 {"nvfp4-pack-quantized", "float-quantized", "naive-quantized", "mixed-precision", "dense"});
  if (const auto sparsity = settings.find("sparsity_config")) require_one_of(*sparsity, "format", {"dense"});
  if (const auto transforms = settings.find("transform_config"); transforms && !transforms->members().empty()) {
    transforms->refuse(TF_UNSUPPORTED, "rotated weights are not supported");
  }
  if (!settings.has("config_groups")) return;
  for (const auto& [name, group] : settings.at("config_groups").members()) {
    const std::optional<Config> weights = group.find("weights");
    if (!weights) continue;
    require_one_of(*weights, "type", {"float"});
    require_one_of(*weights, "strategy", {"tensor", "channel", "block", "tensor_group"});
    check_block_size(*weights, "block_structure");
  }
}

}  // namespace

Quantization::Quantization(const tf_checkpoint& checkpoint, const Config& config) {
  const std::optional<Config> embedded = config.find("quantization_config");
  if (const std::string method = embedded ? embedded->text("quant_method", "modelopt") : "modelopt";
      !method.starts_with("modelopt")) {
    require_one_of(*embedded, "quant_method", {"modelopt", "compressed-tensors", "fp8"});
    if (method == "compressed-tensors") check_compressed_tensors(*embedded);
    check_block_size(*embedded, "weight_block_size");
    return;
  }
  const std::optional<Config> separate = Config::read(checkpoint, "hf_quant_config.json");
  const std::optional<Config>& source = separate ? separate : embedded;
  if (!source) return;
  file_ = separate ? "hf_quant_config.json" : "config.json";
  read(source->find("quantization").value_or(*source));
}

void Quantization::read(const Config& settings) {
  if (const auto layers = settings.find("quantized_layers")) {
    for (auto& [module, entry] : layers->members()) listed_.emplace(without_wrappers(module), std::move(entry));
  }
  const std::optional<Config> algorithm = settings.find("quant_algo");
  if (algorithm && algorithm->as_text() != "MIXED_PRECISION") uniform_ = format_of(*algorithm);
  for (const char* key : {"exclude_modules", "ignore"}) {
    if (!settings.has(key)) continue;
    for (const Config& glob : settings.at(key).items()) excluded_.emplace_back(without_wrappers(glob.as_text()));
  }
  if (!uniform_ && listed_.empty()) file_.clear();
}

std::optional<Format> Quantization::declared(const std::string& module) const {
  const std::string name(without_wrappers(module));
  if (const auto entry = listed_.find(name); entry != listed_.end()) return format_of(entry->second.at("quant_algo"));
  const auto matches = [&](const std::string& glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; };
  return uniform_ && std::ranges::none_of(excluded_, matches) ? uniform_ : std::nullopt;
}

void Quantization::check_algorithm(const std::string& module) const {
  if (const auto entry = listed_.find(without_wrappers(module)); entry != listed_.end())
    format_of(entry->second.at("quant_algo"));
}

void Quantization::check_format(const std::string& module, Format stored) const {
  if (file_.empty()) return;
  const std::optional<Format> format = declared(module);
  // A module that the metadata passes over speaks for itself, and the uniform form leaves routers and embeddings plain
  // without saying so.
  if (!format || format == stored || (uniform_ && is_plain(stored))) return;
  throw Error(TF_BAD_CHECKPOINT, fmt::format("{} is stored as {}, but {} declares it {}", module, format_name(stored),
                                             file_, format_name(*format)));
}

}  // namespace tf::sdk
