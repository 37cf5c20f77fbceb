#include "core/checkpoint/location.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "core/checkpoint/gguf_drafters.h"
#include "core/checkpoint/gguf_parts.h"
#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCachePrefix = "models--";

// Links are left as they are: in a cache they lead to blobs with no name and no neighbours.
fs::path tidy(const fs::path& given) {
  fs::path path = fs::absolute(given);
  if (!is_folder(path)) return path;
  return path.has_filename() && path.filename() != "." && path.filename() != ".." ? path : fs::canonical(path);
}

fs::path current_snapshot(const fs::path& repository) {
  const fs::path reference = repository / "refs" / "main";
  if (has_entry(reference)) {
    std::string revision = read_file(reference);
    revision.erase(revision.find_last_not_of(" \r\n") + 1);
    fs::path snapshot = repository / "snapshots" / revision;
    if (revision.empty() || !is_folder(snapshot)) {
      throw InputError(fmt::format("{} names the snapshot \"{}\", which is not there", reference.string(), revision));
    }
    return snapshot;
  }
  const std::vector<fs::path> snapshots = list_folder(repository / "snapshots");
  if (snapshots.size() != 1) {
    throw InputError(fmt::format("{} has no refs/main and {} snapshots; give one snapshot's folder",
                                 repository.string(), snapshots.size()));
  }
  return snapshots.front();
}

std::string folder_name(const fs::path& folder) {
  std::string repository = folder.parent_path().parent_path().filename().string();
  if (folder.parent_path().filename() != "snapshots" || !repository.starts_with(kCachePrefix)) {
    return folder.filename().string();
  }
  repository.erase(0, kCachePrefix.size());
  if (const size_t dashes = repository.find("--"); dashes != std::string::npos) repository.replace(dashes, 2, 1, '/');
  return repository;
}

// A part of the folder's one model.
fs::path only_gguf_model(const fs::path& folder, const std::vector<fs::path>& files) {
  std::map<std::string, fs::path> models;
  for (const fs::path& file : files) {
    if (is_gguf_model(file)) models.emplace(gguf_model_name(file), file);
  }
  if (models.empty()) throw InputError(fmt::format("{} has no .safetensors files and no GGUF model", folder.string()));
  const auto is_drafter = [](const auto& model) { return is_gguf_drafter(model.second); };
  if (!std::ranges::all_of(models, is_drafter)) std::erase_if(models, is_drafter);
  if (models.size() == 1) return models.begin()->second;
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const auto& [name, file] : models) names.push_back(file.filename().string());
  throw InputError(
      fmt::format("{} holds several GGUF models; name the file to load: {}", folder.string(), fmt::join(names, ", ")));
}

// In transformers' and diffusers' order of preference, then whatever is there.
void find_weights(CheckpointLocation& location) {
  const std::vector<fs::path> entries = list_folder(location.folder);
  const auto ending_in = [&](std::string_view suffix) {
    std::vector<fs::path> found;
    std::copy_if(entries.begin(), entries.end(), std::back_inserter(found),
                 [&](const fs::path& entry) { return entry.native().ends_with(suffix); });
    return found;
  };
  for (const std::string_view suffix :
       {"/model.safetensors", "/model.safetensors.index.json", "/diffusion_pytorch_model.safetensors",
        ".safetensors.index.json", ".safetensors"}) {
    std::vector<fs::path> found = ending_in(suffix);
    if (found.empty()) continue;
    if (suffix.ends_with(".json")) {
      location.index = found.front();
    } else {
      location.files = std::move(found);
    }
    return;
  }
  location.is_gguf = true;
  location.files = list_gguf_parts(only_gguf_model(location.folder, ending_in(".gguf")));
}

}  // namespace

CheckpointLocation locate_checkpoint(const fs::path& given) {
  if (!has_entry(given)) {
    const std::string_view advice = given.is_absolute() ? "" : "; name one on the hub as OWNER/NAME[@REVISION][:QUANT]";
    throw InputError(fmt::format("the model {} does not exist{}", given.string(), advice));
  }
  CheckpointLocation location;
  location.path = tidy(given);
  if (!is_folder(location.path)) {
    location.folder = location.path.parent_path();
    location.is_gguf = is_gguf_file(location.path);
    location.files = location.is_gguf ? list_gguf_parts(location.path) : std::vector{location.path};
    const std::string stem = location.is_gguf ? gguf_model_name(location.path) : location.path.stem().string();
    location.name = stem == "model" ? folder_name(tidy(location.folder)) : stem;
    return location;
  }
  if (is_folder(location.path / "snapshots") && !has_entry(location.path / "config.json")) {
    location.path = current_snapshot(location.path);
  }
  location.folder = location.path;
  location.name = folder_name(location.folder);
  // Of a diffusers pipeline, this is the one part that can be served.
  if (is_folder(location.path / "vae") && !has_entry(location.path / "config.json")) location.folder /= "vae";
  find_weights(location);
  return location;
}

}  // namespace tf::core
