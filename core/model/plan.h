#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/generate.h"
#include "abi/vision.h"
#include "core/device/target.h"
#include "core/error.h"
#include "core/latent/options.h"
#include "core/loader/registry.h"
#include "core/memory/fit.h"
#include "core/vision/options.h"

namespace tf::core {

class Checkpoint;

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
  std::string name;  // --drafter: a folder or a hub id
};

struct CacheOptions {
  std::optional<uint64_t> memory_bytes;  // --prompt-cache-gib; by default from what is free, and 0 is off
  std::filesystem::path folder;          // --prompt-cache-disk
  std::optional<uint64_t> disk_bytes;    // --prompt-cache-disk-gib
};

struct ModelOptions {
  std::filesystem::path path;            // --model
  std::string name;                      // --name; by default from the path
  std::string target = "auto";           // --target: auto, cpu or cuda
  std::string engine;                    // --engine
  CapacityWish capacity;                 // --context, --parallel
  std::optional<uint64_t> memory_bytes;  // --memory-gib: the budget, in place of what this machine has
  std::filesystem::path chat_template;   // --chat-template
  uint32_t threads = 0;                  // by default, as many as this process may use
  DraftOptions drafts;
  CacheOptions cache;
  VisionOptions vision;
  LatentOptions latent;
};

struct FormatUse {
  std::string format;  // "NVFP4"
  uint64_t tensors = 0;
  uint64_t bytes = 0;
};

struct KernelChoice {
  std::string role;
  std::string kernel;
};

// What the plugin says of a checkpoint.
struct PlanReport {
  std::vector<FormatUse> formats;  // most bytes first
  std::vector<KernelChoice> kernels;
  std::map<std::string, std::string> properties;  // see TF_PROPERTY_* in abi/generate.h
  std::vector<std::string> unclaimed_tensors;

  // Empty when absent.
  std::string property(const std::string& key) const {
    const auto found = properties.find(key);
    return found == properties.end() ? std::string() : found->second;
  }
};

struct DrafterPlan {
  std::string kind;  // "MTP"
  std::string name;
  std::shared_ptr<const Checkpoint> checkpoint;  // null for the one inside the model's
  uint32_t max_depth = 0;
  bool required = false;
  // To fall back on.
  PlanReport plain_report;
  tf_generate_plan plain_needs{};
};

struct TowerPlan {
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Plugin> plugin;
  Target target;
  PlanReport report = {};
  tf_vision_plan needs{};

  bool has(uint32_t feature) const { return (needs.features & feature) != 0; }
  uint64_t device_bytes() const { return needs.weight_bytes + needs.workspace_bytes; }
};

struct ModelPlan {
  std::string name;
  std::string family;  // the plugin's name if it gives none
  std::filesystem::path path;
  uint64_t file_count = 0;
  uint64_t tensor_count = 0;
  uint64_t tensor_bytes = 0;
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Plugin> plugin;
  Target target;
  PlanReport report;
  tf_generate_plan needs{};  // the plugin's limits and its memory formula
  MemoryFit fit;
  std::optional<DrafterPlan> drafter;  // with one, `report`, `needs` and `fit` cover it too
  std::optional<TowerPlan> tower;      // `fit` is for the memory that it leaves. Loading takes its plugin
  std::string no_sight_reason;         // without one

  // What the tower takes of the model's budget.
  uint64_t tower_bytes() const { return tower && tower->target.name == target.name ? tower->device_bytes() : 0; }

  // Changes whenever the model's or the drafter's files do.
  std::string weights_id() const;

  // For throwing, when the plugin turns the checkpoint down.
  InputError refusal(const std::string& reason) const {
    return InputError("plugin " + plugin->info().name + " cannot load " + path.string() + ": " + reason);
  }
};

void warn_of_unclaimed(const PlanReport& report, const Plugin& plugin);

// Throws InputError if a limit is 0.
void check_limits(const tf_generate_plan& needs, const Plugin& plugin);

// Opens the checkpoint, chooses plugins, target and drafter, and fits memory, from headers alone: no GPU context
// opens. A "cuda" plan needs no card if memory_bytes is given. Throws InputError naming what is wrong.
ModelPlan plan_model(const PluginRegistry& registry, const ModelOptions& options);

}  // namespace tf::core
