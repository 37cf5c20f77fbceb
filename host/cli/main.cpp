#include <exception>
#include <stdexcept>

#include "core/models/reload/trial.h"
#include "core/util/log.h"
#include "host/cli/commands.h"
#include "host/cli/new_plugin.h"
#include "host/served_models/served_models.h"
#include "host/verify/verify.h"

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

void run(Options options) {
  core::PluginRegistry registry(options.plugin_folders);
  resolve_hub_ids(registry, options);
  switch (options.command) {
    case Command::kServe:
      return serve(registry, options);
    case Command::kNew:
      return new_plugin(options.home, options.new_folder, options.new_from);
    case Command::kPlugins:
      return print_plugins(registry, options);
    case Command::kPull:
      return pull(registry, options);
    case Command::kPlan:
      return print_plan(registry, options);
    case Command::kChat:
      return chat(registry, options);
    case Command::kEncode:
      return encode(registry, options);
    case Command::kDecode:
      return decode(registry, options);
    case Command::kVerify:
      if (!verify_any(registry, options)) throw std::runtime_error("the report shows faults");
      return;
  }
}

}  // namespace
}  // namespace tf::host

int main(int argc, char** argv) {
  if (argc > 1 && argv[1] == tf::core::kTrialFlag) return tf::core::run_trial({argv + 2, argv + argc});
  try {
    const auto parsed = tf::host::parse_options(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    tf::host::run(std::get<tf::host::Options>(parsed));
    return 0;
  } catch (const std::exception& error) {
    tf::core::log_line(tf::core::LogLevel::kError, error.what());
    return 1;
  }
}
