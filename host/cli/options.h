#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/models/options.h"
#include "core/models/plan/model_plan.h"
#include "host/gate/options.h"
#include "host/generation/request/defaults.h"
#include "host/http/limits.h"

namespace tf::host {

enum class Command : uint8_t { kServe, kPlugins, kPull, kPlan, kChat, kVerify, kEncode, kDecode, kNew };

// For encode and decode, and for verifying a VAE. A path that was not given is empty.
struct LatentFlags {
  std::string input;
  std::string output;
  std::string recipe;
  std::string noise;
  std::optional<uint64_t> seed;
  std::string prepared;
  bool stages = false;
  uint32_t width = 0;
  uint32_t height = 0;
  uint32_t repeat = 1;
};

struct Options {
  Command command = Command::kServe;
  std::filesystem::path home;                         // the folder above the program's
  std::vector<std::filesystem::path> plugin_folders;  // the program's own first
  std::vector<core::ModelOptions> models;             // at least one; only serving takes more
  Defaults defaults;

  bool tcp = true;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::string socket;
  GateOptions gate;
  http::Limits limits;
  core::ReloadOptions reload;

  std::string new_folder;
  std::string new_from;
  bool json = false;
  bool checks_pull = true;
  std::optional<std::string> prompt;
  std::string system;               // a chat's system prompt
  std::vector<std::string> images;  // files for a chat's first turn
  std::vector<std::string> videos;
  LatentFlags latent;
};

// The options, or the status to exit with once help or a usage error has been printed.
std::variant<Options, int> parse_options(int argc, char** argv);

}  // namespace tf::host
