#include <exception>
#include <stdexcept>

#include "core/util/log.h"
#include "core/worker/protocol.h"
#include "host/cli/commands.h"
#include "host/cli/new_plugin.h"
#include "host/served_models/model_kind.h"
#include "host/verify/verify.h"
#include "host/worker/worker.h"

namespace tf::host {
namespace {

bool verify_any(const core::PluginRegistry& registry, const Options& options) {
  const core::ModelOptions& model = options.models.front();
  const ModelKind kind = kind_of(registry, model);
  if (kind == ModelKind::kLatent) return verify_latent(registry, options);
  if (kind == ModelKind::kImageEmbedder) {
    throw std::runtime_error("verify is for language models and VAEs; check an embedding model with tf-check --model");
  }
  if (!options.latent.input.empty()) throw std::runtime_error("--picture is for verifying a VAE");
  return verify(registry, model, stdout);
}

// These only look at plugins, or at what goes on inside one, so they load them here.
void inspect(Options options) {
  const core::PluginRegistry registry(options.plugin_folders);
  resolve_hub_ids(registry, options);
  if (options.command == Command::kPlugins) print_plugins(registry, options);
  if (options.command == Command::kPull) pull(registry, options);
  if (options.command == Command::kPlan) print_plan(registry, options);
  if (options.command == Command::kVerify && !verify_any(registry, options)) {
    throw std::runtime_error("the report shows faults");
  }
}

void run(Options options) {
  switch (options.command) {
    case Command::kServe:
      return serve(options);
    case Command::kChat:
      return chat(options);
    case Command::kEncode:
    case Command::kDecode:
      resolve_hub_ids(core::PluginRegistry(), options);  // a VAE has no drafter for a plugin to name
      return options.command == Command::kEncode ? encode(options) : decode(options);
    case Command::kNew:
      return new_plugin(options.home, options.new_folder, options.new_from);
    case Command::kPlugins:
    case Command::kPull:
    case Command::kPlan:
    case Command::kVerify:
      return inspect(std::move(options));
  }
}

void resolve_models(const core::PluginRegistry& registry, std::vector<core::ModelOptions>& models) {
  Options options;
  options.models = std::move(models);
  resolve_hub_ids(registry, options);
  models = std::move(options.models);
}

}  // namespace
}  // namespace tf::host

int main(int argc, char** argv) {
  try {
    if (argc == 2 && argv[1] == tf::core::kWorkerFlag) {
      tf::host::run_worker(tf::host::resolve_models);
      return 0;
    }
    const auto parsed = tf::host::parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    tf::host::run(std::get<tf::host::Options>(parsed));
    return 0;
  } catch (const std::exception& error) {
    tf::core::log_line(tf::core::LogLevel::kError, error.what());
    return 1;
  }
}
