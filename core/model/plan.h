#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/generate.h"
#include "core/device/target.h"
#include "core/error.h"
#include "core/loader/registry.h"
#include "core/memory/fit.h"

namespace tf::core {

class Checkpoint;

struct ModelOptions {
  std::filesystem::path path;            // --model
  std::string name;                      // --name; by default from the path
  std::string target = "auto";           // --target: auto, cpu or cuda
  std::string engine;                    // --engine
  CapacityWish capacity;                 // --context, --parallel
  std::optional<uint64_t> memory_bytes;  // --memory-gib: the budget, in place of what this machine has
  std::filesystem::path chat_template;   // --chat-template
  uint32_t threads = 0;                  // by default, as many as this process may use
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

  // For throwing, when the plugin turns the checkpoint down.
  InputError refusal(const std::string& reason) const {
    return InputError("plugin " + plugin->info().name + " cannot load " + path.string() + ": " + reason);
  }
};

// Opens the checkpoint, chooses plugin and target, and fits memory, from headers alone: no GPU context opens.
// A "cuda" plan needs no card if memory_bytes is given. Throws InputError naming what is wrong.
ModelPlan plan_model(const PluginRegistry& registry, const ModelOptions& options);

}  // namespace tf::core
