#include "sdk/checkpoint/quantization.h"

#include <fmt/core.h>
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

}  // namespace

Quantization::Quantization(const tf_checkpoint& checkpoint, const Config& config) {
  const std::optional<Config> embedded = config.find("quantization_config");
  if (embedded && !embedded->text("quant_method", "modelopt").starts_with("modelopt")) {
    embedded->at("quant_method").refuse(TF_UNSUPPORTED, "only ModelOpt checkpoints are supported");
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
