// How models are to be loaded and reloaded, with the flag that sets each option.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/device/fit.h"
#include "core/media/fetch.h"

namespace tf::core {

enum class DrafterChoice : uint8_t {
  kBest,   // the companion if it is on this machine, else the checkpoint's own, else none
  kNamed,  // DraftOptions::name
  kOwn,    // the one inside the checkpoint
  kNone,
};

// Copying from the context needs no drafter, and goes on unless drafts are off.
struct DraftOptions {
  bool enabled = true;  // --no-drafts
  DrafterChoice choice = DrafterChoice::kBest;
  std::string name;  // --drafter: a path or a hub id. Under kBest, a companion that is already known
};

struct CacheOptions {
  std::optional<uint64_t> memory_bytes;  // --prompt-cache-gib; by default from what is free, and 0 is off
  std::filesystem::path folder;          // --prompt-cache-disk
  std::optional<uint64_t> disk_bytes;    // --prompt-cache-disk-gib
};

struct VisionOptions {
  bool enabled = true;                   // --no-vision
  uint32_t max_images = 64;              // --vision-max-images, in one request
  uint32_t max_videos = 8;               // --vision-max-videos
  uint32_t image_tokens = 0;             // --vision-image-tokens, for each picture; 0: the model's own limit
  double pruning_rate = 0;               // --video-pruning-rate
  std::optional<FetchOptions> fetching;  // --vision-urls
  std::optional<uint64_t> cache_bytes;   // --vision-cache-gib; by default from what is free
};

inline constexpr uint64_t kLeastLatentPixels = uint64_t{64} * 64;
inline constexpr uint64_t kUsualLatentPixels = uint64_t{1024} * 1024;

struct LatentOptions {
  uint32_t precision = 0;              // --precision, as a TF_PRECISION_*
  std::optional<uint64_t> max_pixels;  // --max-pixels; by default kUsualLatentPixels
  bool encodes = true;
  bool decodes = true;
};

struct ModelOptions {
  std::filesystem::path path;            // --model
  std::string name;                      // --name; by default from the path
  std::string target = "auto";           // --target: auto, cpu or cuda
  std::string engine;                    // --engine
  std::string capability;                // what it must be loaded as; by default, as whatever it is
  CapacityOptions capacity;              // --context, --parallel
  std::optional<uint64_t> memory_bytes;  // --memory-gib: the budget, in place of what this machine has
  std::filesystem::path chat_template;   // --chat-template
  uint32_t threads = 0;                  // by default, as many as this process may use
  DraftOptions drafts;
  CacheOptions cache;
  VisionOptions vision;
  LatentOptions latent;
};

struct ReloadOptions {
  bool watch = false;            // --watch
  double trial_seconds = 20;     // --trial-seconds
  double watchdog_seconds = 30;  // --watchdog-seconds; 0 is off
};

}  // namespace tf::core
