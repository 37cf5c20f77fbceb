#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "core/hub/hub_id.h"

namespace tf::core {

class Preview;

enum class Pull : uint8_t {
  kPreview,  // as kMissing, but the cache is left alone, and what it lacks is only previewed
  kMissing,  // stays at the cache's commit, if there is one, and does without the hub if it must
  kNewest,
};

enum class Wanted : uint8_t { kModel, kModelAndDrafter, kDrafter };

struct PullOptions {
  Pull pull = Pull::kMissing;
  Wanted wanted = Wanted::kModel;
  // Gets the path of a model's preview before anything is downloaded, and stops that by throwing InputError.
  std::function<void(const std::filesystem::path&)> check = {};
  uint64_t unchecked_bytes = 0;  // so small a download is not checked
};

struct PulledFiles {
  std::filesystem::path path;              // the folder or GGUF file to open as a checkpoint
  std::shared_ptr<const Preview> preview;  // holds `path`, unless the Hugging Face cache does
};

struct PulledModel {
  PulledFiles model;
  PulledFiles drafter;  // the one beside a GGUF; the path is empty if there is none
};

// In offline mode only the cache is used. Blocks; throws InputError naming the model and the cause.
PulledModel pull_model(const HubId& id, const PullOptions& options);

}  // namespace tf::core
