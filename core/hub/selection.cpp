#include "core/hub/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <filesystem>
#include <map>

#include "core/checkpoint/document.h"
#include "core/checkpoint/gguf_drafters.h"
#include "core/checkpoint/gguf_parts.h"
#include "core/util/ascii.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

using GgufModels = std::map<std::string, std::vector<std::string>>;  // the parts of each, by its path less the ending

// `folder` is empty or ends in a slash.
std::vector<std::string> ending_in(const std::set<std::string>& names, const std::string& folder,
                                   std::string_view ending) {
  std::vector<std::string> found;
  std::copy_if(names.begin(), names.end(), std::back_inserter(found), [&](const std::string& name) {
    return name.starts_with(folder) && name.find('/', folder.size()) == std::string::npos && name.ends_with(ending);
  });
  return found;
}

// Repositories hold copies of the weights too: "consolidated.safetensors", "model.fp16.safetensors".
FileSelection select_safetensors(const std::set<std::string>& names, const std::string& folder) {
  FileSelection selection{folder, ending_in(names, folder, ".json"), {}};
  std::vector<std::string>& files = selection.files;
  std::erase_if(files, [](const std::string& name) { return name.find(".index.") != std::string::npos; });
  for (std::string& name : ending_in(names, folder, ".jinja")) files.push_back(std::move(name));
  for (const char* stem : {"model", "diffusion_pytorch_model"}) {
    for (const char* ending : {".safetensors", ".safetensors.index.json"}) {
      const std::string name = folder + stem + ending;
      if (!names.contains(name)) continue;
      files.push_back(name);
      if (name.ends_with(".json")) selection.index = name;
      return selection;
    }
  }
  for (std::string& name : ending_in(names, folder, ".safetensors")) files.push_back(std::move(name));
  return selection;
}

std::string model_path(fs::path part) { return part.replace_filename(gguf_model_name(part)); }

FileSelection selection_of(const std::vector<std::string>& parts) { return {parts.front(), parts, {}}; }

GgufModels gguf_models(const std::set<std::string>& names) {
  GgufModels models;
  for (const std::string& name : names) {
    if (!name.ends_with(".gguf") || !is_gguf_model(name)) continue;
    models[model_path(name)].push_back(name);
  }
  return models;
}

// As a whole word, so that Q4_K is not found in Q4_K_M, nor F16 in BF16.
bool has_quant(const std::string& model, const std::string& quant) {
  const std::string name = "/" + lower_ascii(model) + ".gguf.";
  const std::string word = lower_ascii(quant);
  for (size_t at = name.find(word); at != std::string::npos; at = name.find(word, at + 1)) {
    if (std::string_view("/-._").find(name[at - 1]) != std::string_view::npos &&
        std::string_view("/-.").find(name[at + word.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

std::string list_of(const GgufModels& models) {
  std::string list;
  for (const auto& [name, parts] : models) list += (list.empty() ? "" : ", ") + fs::path(name).filename().string();
  return list;
}

// Keeps the models that `test` holds for, unless there are none.
template <typename Test>
bool narrow(GgufModels& models, const Test& test) {
  if (std::ranges::none_of(models, test)) return false;
  std::erase_if(models, [&](const auto& model) { return !test(model); });
  return true;
}

FileSelection select_gguf(const std::set<std::string>& names, const std::string& quant, bool as_drafter) {
  GgufModels models = gguf_models(names);
  if (models.empty())
    throw InputError(quant.empty() ? "it has no .safetensors or GGUF weights" : "it has no GGUF model");
  const std::string asked = lower_ascii(quant.ends_with(".gguf") ? gguf_model_name(quant) : quant);
  const bool is_named = narrow(
      models, [&](const auto& model) { return lower_ascii(fs::path(model.first).filename().native()) == asked; });
  narrow(models, [&](const auto& model) { return is_gguf_drafter(model.second.front()) == as_drafter; });
  if (!quant.empty() && !is_named) {
    if (!narrow(models, [&](const auto& model) { return has_quant(model.first, quant); })) {
      throw InputError(fmt::format("it has no {}, only {}", quant, list_of(models)));
    }
    // Some publishers offer UD-Q4_K_M beside Q4_K_M.
    narrow(models, [&](const auto& model) { return !has_quant(model.first, "UD-" + quant); });
  }
  if (models.size() > 1) {
    throw InputError("it has several GGUF models; name one, or its quant, after a colon: " + list_of(models));
  }
  return selection_of(models.begin()->second);
}

}  // namespace

FileSelection select_files(const std::set<std::string>& names, const std::string& quant, bool as_drafter) {
  if (quant.empty()) {
    // Of a diffusers pipeline, only the autoencoder can be served.
    const bool is_pipeline = names.contains("model_index.json") || !names.contains("config.json");
    const std::string folder = is_pipeline && names.contains("vae/config.json") ? "vae/" : "";
    if (!ending_in(names, folder, ".safetensors").empty()) return select_safetensors(names, folder);
  }
  return select_gguf(names, quant, as_drafter);
}

std::optional<FileSelection> select_drafter(const std::set<std::string>& names, const FileSelection& model) {
  if (!model.model.ends_with(".gguf")) return std::nullopt;
  const std::optional<fs::path> part =
      find_gguf_drafter(model.model, std::vector<fs::path>(names.begin(), names.end()));
  if (!part) return std::nullopt;
  return selection_of(gguf_models(names).at(model_path(*part)));
}

std::vector<std::string> shards_in(const std::string& index, const std::string& text) {
  const boost::json::object document = parse_json_object(text, index);
  const boost::json::value* weight_map = document.if_contains("weight_map");
  if (weight_map == nullptr || !weight_map->is_object()) throw InputError(index + " has no weight_map");
  const std::string folder = index.substr(0, index.rfind('/') + 1);
  std::set<std::string> shards;
  for (const auto& item : weight_map->get_object()) {
    if (item.value().is_string()) shards.insert(folder + item.value().get_string().c_str());
  }
  return {shards.begin(), shards.end()};
}

}  // namespace tf::core
